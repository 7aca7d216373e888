judge: judge.yaml
tasks: [report]
criteria:
  correctness: 5 if every figure agrees with the reference answer, and 1 if none does.
  clarity: 5 if a client could follow the note at first reading, and 1 if nobody could.
