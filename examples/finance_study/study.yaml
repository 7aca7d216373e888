name: finance
suite: suite.yaml
agent: analyst:make_analyst
baseline: one-a-turn
variants:
  one-a-turn: {calls_a_turn: 1}
  no-tools: {calls_a_turn: 0}
  batched: {calls_a_turn: 8}
  one-a-turn-again: {calls_a_turn: 1}
scorers: [accuracy, unsupported_numbers, tool_precision, tool_recall]
snapshot:
  record_with: [one-a-turn]
  live_tools: [divide]
prices: prices.yaml
budget_usd: 5
max_episode_cost_usd: 0.01
