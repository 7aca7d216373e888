suite_id: orders
suite_version: 1.0.0
decisions: [refund, decline]
cases:
  - case_id: kettle
    turns:
      - Where is order A-4471?
      - It leaks. Can I return it?
      - user: Please do. Which order was that again?
        expected: A-4471
  - case_id: kettle-later
    history:
      - user: Where is order A-4471?
      - role: assistant
        tool_calls:
          - {id: call_1, name: get_order, arguments: {order_id: A-4471}}
      - {role: tool, tool_call_id: call_1, content: '{"item": "kettle"}'}
      - assistant: Your kettle was delivered 9 days ago.
    input: It leaks. Can I return it?
