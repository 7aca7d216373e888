suite_id: finance-questions
suite_version: 1.0.0
description: Figures to look up and ratios to compute, from invented accounts.
cases: cases.csv
