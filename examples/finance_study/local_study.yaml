# Four cases of the suite, for a small model on a local server. Its code really runs, as your user.
name: finance-local
suite: suite.yaml
agent: local_model.yaml
variants:
  reference: {}
  no-tools: {tools: []}
  code-only:
    tools: [{function: run_python, files: [accounts.csv, closes.csv]}]
scorers: [accuracy, unsupported_numbers]
sample_rate: 0.08
replays: 2
tool_errors_as_steps: true
transcripts: true
episode_timeout_s: 900
