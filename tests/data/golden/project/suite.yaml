suite_id: alerts
suite_version: 1.2.3
decisions: [escalate, dismiss]
tools:
  - name: screen
    input_schema: {type: object, properties: {name: {type: string}}}
  - name: history
    input_schema: {type: object, properties: {name: {type: string}}}
cases:
  - case_id: A-1
    task: sanctions
    input: Listed Ltd
    metadata: {expected: escalate, expected_tools: [screen]}
  - case_id: A-2
    task: sanctions
    input: Müller
    metadata: {expected: dismiss, expected_tools: [screen, history]}
  - case_id: private-3
    artifact_case_id: A-3
    task: onboarding
    input: Listed Bank
    metadata: {expected: dismiss, expected_tools: [screen]}
  - case_id: A-4
    task: onboarding
    input: Plain Co
    metadata: {expected: dismiss, expected_tools: [history]}
