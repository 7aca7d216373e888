endpoint: http://127.0.0.1:28417/v1
model: scripted
api_key_env: MODEL_KEY
prompt: You screen payments. Call the tool first.
tools: [screening:screen]
settings: {temperature: 0, seed: 5}
max_turns: 4
