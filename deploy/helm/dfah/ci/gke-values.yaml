# A ready agent and its suite from values, so the plain image is enough. One pool needs no `match`.
image:
  repository: example.com/dfah-fleet
store:
  url: gs://example-replays/runs
serviceAccount:
  annotations:
    iam.gke.io/gcp-service-account: dfah@example.iam.gserviceaccount.com

files:
  agent.yaml: |
    endpoint: https://models.example.com/v1
    model: example-model
    suite: suite.yaml
    prompt: Escalate a payment above 10,000, and dismiss any other.
  suite.yaml: |
    suite_id: payments
    suite_version: 1.0.0
    decisions: [escalate, dismiss]
    cases:
      - {case_id: large, input: {amount: 25000}}
      - {case_id: small, input: {amount: 40}}

workers:
  payments:
    agents: [/etc/dfah/agent.yaml]
    env:
      - name: OPENAI_API_KEY
        valueFrom:
          secretKeyRef: {name: model-keys, key: api-key}
    autoscaling: {enabled: true}

submit:
  payments:
    agent: /etc/dfah/agent.yaml
    policy: {min_dar: 1.0}

networkPolicy:
  egress:
    - ports: [{port: 443, protocol: TCP}]
    # GKE's workload identity: with Dataplane V2, and without.
    - to: [{ipBlock: {cidr: 169.254.169.254/32}}]
      ports: [{port: 80, protocol: TCP}]
    - to: [{ipBlock: {cidr: 169.254.169.252/32}}]
      ports: [{port: 988, protocol: TCP}]
