# Everything: workload identity, pools that scale from zero, a nightly gate, and shadow replay.
image:
  repository: example.com/triage-agent
  tag: "2.4.0"
store:
  url: s3://example-replays/runs
  region: eu-west-1
serviceAccount:
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/dfah
nats:
  url: tls://nats.messaging.svc:4222
  replicas: 3
episodeTimeoutSeconds: 600
otlpEndpoint: http://collector.monitoring.svc:4318

pods:
  natsAuth: {user: client, existingSecret: nats-client, passwordKey: password, caKey: ca.crt}

coordinator:
  replicas: 2
  natsAuth: {user: coordinator, existingSecret: nats-coordinator}
  topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: topology.kubernetes.io/zone
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels: {app.kubernetes.io/name: dfah, app.kubernetes.io/component: coordinator}

console:
  enabled: true
  existingSecret: dfah-console
  readTokenKey: read-token
  hosts: [replays.example.com]
  options: {max-budget-usd: 50}

workers:
  triage:
    agents: [triage:agent]
    concurrency: 64
    natsAuth: &worker {user: worker, existingSecret: nats-worker}
    envFrom:
      - secretRef: {name: model-keys}
    autoscaling:
      enabled: true
      maxReplicas: 20
      match: {adapter: triage}
  research:
    agents: [research:small, research:large]
    concurrency: 8
    episodeTimeoutSeconds: 1800
    options: {isolation: process}
    natsAuth: *worker
    resources:
      requests: {cpu: "1", memory: 2Gi}
      limits: {memory: 2Gi}
    egress:
      - to:
          - namespaceSelector:
              matchLabels: {kubernetes.io/metadata.name: models}
        ports: [{port: 8000, protocol: TCP}]
    autoscaling:
      enabled: true
      minReplicas: 1
      maxReplicas: 4
      match: {adapter: research, model: [org/small, org/large]}

submit:
  nightly:
    agent: triage:agent
    schedule: "0 2 * * *"
    policy: {min_dar: 0.95, min_tar_seq: 0.9}
    options: {replays: 5, budget-usd: 20, max-episode-cost-usd: 0.05, refill: 1}

shadow:
  enabled: true
  agent: triage:agent
  existingSecret: dfah-shadow
  pseudonymKey: key
  policy: {min_dar: 0.95}
  options:
    decisions: escalate,dismiss
    sample-rate: 0.1
    daily-budget-usd: 50
    max-episode-cost-usd: 0.05
    retention-s: 1209600

networkPolicy:
  natsTo:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: messaging}
  tracesFrom:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}

monitoring: {podMonitor: true, prometheusRule: true, dashboard: true}
