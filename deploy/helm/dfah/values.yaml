# ci/ holds complete examples. No value here is a secret: secrets go by reference.

store:
  # Required: s3://BUCKET/FOLDER, gs://BUCKET/FOLDER or az://CONTAINER/FOLDER.
  url: ""
  # For S3 and its look-alikes. These two and the Secret reach only the store, not your agent.
  region: ""
  endpoint: ""
  # A Secret whose keys become variables, such as AWS_ACCESS_KEY_ID. Omit it with workload identity.
  existingSecret: ""

nats:
  # One or more nats:// or tls:// URLs, separated by commas.
  url: nats://nats:4222
  # Copies of the ticket stream. Use 3 with a NATS cluster.
  replicas: 1

# The time limit of an episode in the runs that this chart submits. A worker's grace period is this
# plus drainSeconds, so a rollout loses nothing of a run whose limit is no longer.
episodeTimeoutSeconds: 300
# A stopping worker tries a failing store for 30 s, and gives a stuck agent 15 s.
drainSeconds: 60

# Sends the fleet's own spans and figures to this OTLP/HTTP endpoint.
otlpEndpoint: ""

# Listen on IPv6 as well as IPv4.
ipv6: false

# Text files by name, such as a ready agent or a suite. They appear in /etc/dfah.
files: {}

serviceAccount:
  create: true
  name: ""
  # For workload identity, such as eks.amazonaws.com/role-arn.
  annotations: {}

image:
  # Required: where you pushed the image.
  repository: ""
  # Defaults to the chart's appVersion. A digest wins over a tag.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent

# Settings of every pod. The coordinator, the console, a pool, the receiver and a submission can each
# override them, and `image`. Maps are merged; env, envFrom, volumes and volumeMounts are added to.
pods:
  resources:
    requests: {cpu: 250m, memory: 256Mi, ephemeral-storage: 64Mi}
    limits: {memory: 1Gi, ephemeral-storage: 1Gi}
  natsAuth:
    user: ""
    # The Secret that holds whichever of the keys below are named. Rotating it needs no restart.
    existingSecret: ""
    tokenKey: ""
    passwordKey: ""
    credsKey: ""
    caKey: ""
    certKey: ""
    keyKey: ""
  # Give the agent store.region, store.endpoint and store.existingSecret too, under their usual
  # names. An image that is built on dfah-fleet 0.2 needs this.
  shareStoreSettings: false
  # An existing account, instead of serviceAccount above.
  serviceAccountName: ""
  # null leaves the user and group to the platform, as OpenShift needs.
  runAsUser: 10001
  env: []
  envFrom: []
  volumes: []
  volumeMounts: []
  imagePullSecrets: []
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  priorityClassName: ""

# Wherever `options` appears, it holds flags of that command: {grace-s: 30} is --grace-s=30.
coordinator:
  # It keeps no state. A second one covers restarts, and doubles the reads of the store.
  replicas: 1
  # For agents that are deployed services: take their spans on port 4318 of the coordinator's
  # Service, from networkPolicy.tracesFrom. DFAH_SPANS_TOKEN in `env` asks for a bearer token.
  receiveSpans: false
  # For a webhook, give DFAH_COORDINATOR_WEBHOOK and DFAH_WEBHOOK_SECRET in `env` or `envFrom`.
  options: {}

# The pages and the HTTP API, on port 8080 of a Service. It has no TLS: put your ingress before it.
console:
  enabled: false
  replicas: 1
  # A Secret with the token and, optionally, a second one that can only read.
  existingSecret: ""
  tokenKey: token
  readTokenKey: ""
  # The names under which it is reached, such as that of your ingress. The Service's are known.
  hosts: []
  # Such as {max-budget-usd: 50, transcripts: true}.
  options: {}

# Pools by name. Each is a Deployment.
workers: {}
#  triage:
#    agents: [my_agent:agent]
#    concurrency: 16
#    replicas: 1                  # without autoscaling
#    maxUnavailable: 25%          # of the disruption budget
#    episodeTimeoutSeconds: 300   # if it serves longer episodes than the others
#    options: {isolation: process}
#    autoscaling:                 # needs KEDA
#      enabled: true
#      minReplicas: 0
#      maxReplicas: 10
#      episodesPerWorker: 16      # defaults to concurrency
#      pollingSeconds: 10
#      cooldownSeconds: 300
#      # Whose episodes count, by fields of `dfah manifest show`. Required with several pools.
#      match: {adapter: my-adapter, model: [small, large]}

shadow:
  enabled: false
  agent: ""
  replicas: 1
  # A Secret with the bearer token that senders must give and, optionally, the pseudonyms' key.
  existingSecret: ""
  tokenKey: token
  pseudonymKey: ""
  # A gate policy to evaluate on each window.
  policy: {}
  options: {}

# Runs by name. Each is a Job, or with `schedule` a CronJob, that waits for its run. As with pools,
# null takes one out that an earlier values file defined.
submit: {}
#  nightly:
#    agent: my_agent:agent        # or `file`, the path of a run spec or a frozen plan
#    files: [prompt.txt]          # files that it reads but does not name; a change runs it again
#    schedule: "0 2 * * *"
#    timeZone: Etc/UTC
#    suspend: false
#    policy: {min_dar: 0.95}      # the Job fails if this gate does; a frozen plan has its own
#    options: {replays: 5, budget-usd: 20, max-episode-cost-usd: 0.05}
#    backoffLimit: 2              # a retry rejoins the same run
#    activeDeadlineSeconds: 7200  # ends the wait, not the run

networkPolicy:
  enabled: true
  # Who may reach the services. Each is a list of NetworkPolicy peers; an empty one admits nobody.
  prometheusFrom:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}
  kedaFrom:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: keda}
  tracesFrom:
    - podSelector: {}
  # Add your ingress controller here.
  consoleFrom:
    - podSelector: {}
  # Pods may reach DNS, and the ports of nats.url, store.endpoint and otlpEndpoint. With peers here,
  # only those on the ports of nats.url.
  natsTo: []
  # Further rules, for the bucket and the models. `egress` on a pool adds rules for that pool.
  egress:
    - ports: [{port: 443, protocol: TCP}]

monitoring:
  # These two need the Prometheus operator.
  podMonitor: false
  prometheusRule: false
  # A ConfigMap that Grafana's sidecar finds.
  dashboard: false
  labels: {}
