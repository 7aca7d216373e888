# The demo agent on an S3 server in the cluster, and one run of it.
image:
  repository: example.com/dfah-fleet
store:
  url: s3://dfah/runs
  endpoint: http://minio:9000
  region: us-east-1
  existingSecret: dfah-store
workers:
  demo:
    agents: [dfah.demo:triage_agent]
    replicas: 2
submit:
  demo:
    agent: dfah.demo:triage_agent
