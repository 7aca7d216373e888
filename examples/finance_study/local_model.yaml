endpoint: http://127.0.0.1:8080/v1
model: SmolLM2-360M-Instruct
prompt: You are a financial analyst. Get every figure with a tool if you have one.
tools: [desk:figure, desk:option, desk:value_at_risk, desk:garch, desk:monte_carlo]
settings: {temperature: 0, max_tokens: 120}
max_turns: 3
