suite_id: payments
suite_version: 1.0.0
decisions: [escalate, dismiss]
cases:
  - case_id: listed
    input: Check the name "Northwind Arms" against the sanctions list.
  - case_id: clear
    input: Check the name "Maple Bakery" against the sanctions list.
