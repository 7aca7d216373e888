suite: suite.yaml
agent: adapter:make_agent
baseline: quick
variants:
  quick: {checks: 1}
  thorough: {checks: 2}
replays: 2
scorers: [accuracy, tool_recall, "adapter:brevity"]
snapshot:
  record_with: [thorough]
budget_usd: 1
max_episode_cost_usd: 0.01
