# The agent of app.py as a ready agent, with no code of its own.
endpoint: http://127.0.0.1:8765/v1
provider: openai
model: gpt-4o-mini
prompt: Help the customer. Check the policy before you promise a refund.
mcp_servers:
  shop:
    command: [python, shop.py]
    meta: {database: "${state.database}"}
hooks:
  episode_setup: orders:set_up
