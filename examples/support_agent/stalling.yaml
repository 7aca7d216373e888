suite_id: stalling
suite_version: 1.0.0
decisions: [refunded, declined]
cases:
  - case_id: on-hold
    turns: [My order A-1 arrived broken., Please hold the line., Please refund it.]
