"""A study is one run for each variant, paced together and compared case by case."""
