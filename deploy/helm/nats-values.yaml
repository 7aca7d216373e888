# Values for the official NATS chart (nats-io/k8s). By default it has JetStream off, and fails the
# `restricted` Pod Security level. Give the dfah chart nats.replicas=3 to match.
config:
  cluster:
    enabled: true
    replicas: 3
  jetstream:
    enabled: true
    fileStore:
      pvc:
        size: 10Gi
natsBox:
  enabled: false
podTemplate:
  merge:
    spec:
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
        seccompProfile:
          type: RuntimeDefault
container: &restricted
  merge:
    securityContext:
      allowPrivilegeEscalation: false
      capabilities:
        drop: [ALL]
reloader: *restricted
