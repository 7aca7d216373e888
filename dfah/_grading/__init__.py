"""Work on the answers of finished runs: grading sheets, grades, and scoring again."""
