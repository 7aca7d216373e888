# Keeps the runs in MinIO, as the Compose file of release 0.2 did, so that those runs stay in reach:
#   docker compose -f compose.yaml -f minio.yaml up --detach --wait
# It needs the same STORE_PASSWORD as before, and a MinIO image that you have or can pull.
x-bucket: &bucket
  environment:
    DFAH_STORE: s3://dfah/runs
    DFAH_STORE_AWS_ENDPOINT_URL: http://s3:9000
    DFAH_STORE_AWS_REGION: us-east-1
    DFAH_STORE_AWS_ACCESS_KEY_ID: dfah
    DFAH_STORE_AWS_SECRET_ACCESS_KEY: ${STORE_PASSWORD:?set it to 8 characters or more}
  depends_on:
    s3: {condition: service_healthy}

services:
  s3:
    # Any S3 server will do that honours conditional writes. This release is the one tested.
    image: ${S3_IMAGE:-quay.io/minio/minio:RELEASE.2025-01-20T14-49-07Z}
    entrypoint: [sh, -c, "mkdir -p /data/dfah && exec minio server /data"]
    environment:
      MINIO_ROOT_USER: dfah
      MINIO_ROOT_PASSWORD: ${STORE_PASSWORD:?set it to 8 characters or more}
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
    ports: ["127.0.0.1:9000:9000"]
    volumes: ["runs:/data"]
    restart: unless-stopped
    healthcheck:
      test: [CMD, mc, ready, local]
      interval: 5s

  coordinator: *bucket
  console: *bucket
  worker: *bucket
  shadow: *bucket
  submit: *bucket

volumes:
  runs:
