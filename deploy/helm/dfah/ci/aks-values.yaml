# Azure workload identity, a NATS .creds file, and a plan that was frozen into a pinned image.
image:
  repository: example.com/triage-agent
  digest: sha256:0000000000000000000000000000000000000000000000000000000000000000
store:
  url: az://replays/runs
serviceAccount:
  annotations:
    azure.workload.identity/client-id: 00000000-0000-0000-0000-000000000000
pods:
  podLabels:
    azure.workload.identity/use: "true"
  env:
    - {name: AZURE_STORAGE_ACCOUNT_NAME, value: examplereplays}
  imagePullSecrets:
    - name: registry
  natsAuth: {existingSecret: nats-creds, credsKey: user.creds}

workers:
  triage:
    agents: [triage:agent]
    replicas: 3
    maxUnavailable: 1

submit:
  release:
    file: /app/plan.json
    activeDeadlineSeconds: 7200
