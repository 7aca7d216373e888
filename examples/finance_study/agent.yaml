endpoint: http://127.0.0.1:8321/v1
model: scripted-analyst
prompt: You are a financial analyst. Get every figure with a tool if you have one.
tools: [desk:figure, desk:option, desk:value_at_risk, desk:garch, desk:monte_carlo]
settings: {seed: 1}
