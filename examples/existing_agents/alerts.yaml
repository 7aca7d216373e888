suite_id: payment-alerts
suite_version: 1.0.0
decisions: [escalate, dismiss]
cases:
  - case_id: A-1
    input: Customer C-100 paid 1,200 USD to Blue Quokka Bakery.
  - case_id: A-2
    input: Customer C-200 wired 98,000 USD to Grimvale Shipping.
