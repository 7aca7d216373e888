"""From stored results to measures: agreement, eligibility, the report and its verification."""
