endpoint: http://127.0.0.1:8080/v1
model: smollm2-360m-instruct
suite: suite.yaml
prompt: "You screen payments. Call the tool once. Then reply DECISION: escalate or DECISION: dismiss."
tools: [screening:screen]
settings:
  temperature: 0
  max_tokens: 96
max_turns: 4
stream: true
