# A fleet on one host. From this folder:
#   export SHADOW_TOKEN=$(openssl rand -hex 16)
#   docker compose up --build --detach --wait
#   docker compose run --rm submit
# For the console, at http://127.0.0.1:8400/:
#   export DFAH_CONSOLE_TOKEN=$(openssl rand -hex 32)
#   docker compose up --detach --wait console
# For your own agent, set IMAGE and AGENT, and leave out --build. Its keys and settings go in
# agent.env, which every service that imports the agent reads.
name: dfah

x-dfah: &dfah
  image: ${IMAGE:-dfah-fleet}
  pull_policy: never
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment: &settings
    DFAH_NATS: nats://nats:4222
    DFAH_STORE: /store
  volumes: ["store:/store"]
  depends_on:
    nats: {condition: service_healthy}

x-service: &service
  <<: *dfah
  restart: unless-stopped
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8080/readyz')"]
    interval: 10s
    start_period: 60s

services:
  nats:
    image: docker.io/library/nats:2.11-alpine
    # It holds only hints, so it needs no volume.
    command: [--jetstream, --http_port=8222]
    restart: unless-stopped
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]
      interval: 5s

  coordinator:
    <<: *service
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    command: [coordinator, "--listen=0.0.0.0:8080", "--spans-listen=0.0.0.0:4318"]

  console:
    <<: *service
    profiles: [console]
    command: [console, "--listen=0.0.0.0:8080", --allow-host=console]
    environment:
      <<: *settings
      # With no value, each comes from your shell. Without a token it does not start.
      DFAH_CONSOLE_TOKEN:
      DFAH_CONSOLE_READ_TOKEN:
      DFAH_CONSOLE_TRANSCRIPTS:
    ports: ["127.0.0.1:8400:8080"]

  worker:
    <<: *service
    command: [worker, "--agent=${AGENT:-dfah.demo:triage_agent}", "--listen=0.0.0.0:8080"]
    env_file: &agent_env [{path: agent.env, required: false}]
    deploy: {replicas: 2}
    # A fleet's episodes have 300 s by default. The rest is for storing their results.
    stop_grace_period: 360s

  shadow:
    <<: *service
    command:
      - shadow
      - serve
      - --agent=${AGENT:-dfah.demo:triage_agent}
      - --host=0.0.0.0
      - --port=8080
      - --daily-budget-usd=${SHADOW_DAILY_BUDGET_USD:-10}
      - --max-episode-cost-usd=${MAX_EPISODE_COST_USD:-0.05}
    env_file: *agent_env
    environment:
      <<: *settings
      DFAH_SHADOW_TOKEN: ${SHADOW_TOKEN:?set it to a secret}
    stop_grace_period: 30s

  collector:
    image: docker.io/otel/opentelemetry-collector:0.120.0
    command: [--config=/etc/collector.yaml]
    environment:
      DFAH_SPANS_URL: http://coordinator:4318
      DFAH_SHADOW_URL: http://shadow:8080
      DFAH_SHADOW_TOKEN: ${SHADOW_TOKEN:?set it to a secret}
    volumes: ["../collector.yaml:/etc/collector.yaml:ro"]
    ports: ["127.0.0.1:4317:4317", "127.0.0.1:4318:4318"]
    read_only: true
    cap_drop: [ALL]
    restart: unless-stopped

  submit:
    <<: *dfah
    profiles: [submit]
    env_file: *agent_env
    command: [submit, "--agent=${AGENT:-dfah.demo:triage_agent}", --wait]

volumes:
  store:
