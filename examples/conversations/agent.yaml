endpoint: https://api.openai.com/v1
model: gpt-4o-mini
api_key_env: OPENAI_API_KEY
prompt: >
  You help with orders. Look an order up before you discuss it, and read the policy before you
  discuss a refund.
tools: [orders:get_order, orders:get_policy]
