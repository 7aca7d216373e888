name: finance
suite: suite.yaml
agent: agent.yaml
baseline: reference
# Each variant has its own seed, so that it draws its own slips whatever the order of the requests.
variants:
  reference: {}
  reference-again: {settings: {seed: 2}}
  no-tools: {tools: [], settings: {seed: 3}}
  one-tool-a-turn: {one_tool_a_turn: true, settings: {seed: 4}}
  code-only:
    tools: [{function: run_python, files: [accounts.csv, closes.csv], timeout_s: 30}]
    settings: {seed: 5}
  brief-outage: {tool_faults: {rate: 0.5, times: 1}, settings: {seed: 6}}
  long-outage: {tool_faults: {rate: 0.5}, settings: {seed: 7}}
scorers: [accuracy, unsupported_numbers, retention, rubric.yaml]
primary: {measure: accuracy, margin: 0.05, variants: [code-only]}
snapshot:
  record_with: [reference]
  live_tools: [run_python]
replays: 2
tool_errors_as_steps: true
prices: prices.yaml
budget_usd: 50
max_episode_cost_usd: 0.25
