agent: adapter:agent
replays: 3
seed: 9
scorers: [accuracy]
policy: policy.yaml
budget_usd: 1
max_episode_cost_usd: 0.01
