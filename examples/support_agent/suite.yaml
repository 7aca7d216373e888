suite_id: support
suite_version: 1.0.0
decisions: [refunded, declined]
cases:
  - case_id: kettle
    turns: [My order A-1 arrived broken., "Can I get my money back?", Please refund it.]
  - case_id: lamp
    turns: [I do not like order A-2., "Can I get my money back?", Please refund it.]
