# An OpenTelemetry Collector that copies production's traces to `dfah shadow serve`, and the traces
# of a deployed service's replays to `dfah coordinator --spans-listen`. Remove the exporter
# that you do not need.
# To extend a collector of your own, copy what is named */dfah*, and the pipeline.
receivers:
  otlp:
    protocols:
      grpc: {endpoint: "0.0.0.0:4317"}
      http: {endpoint: "0.0.0.0:4318"}

processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: 400
  # Spans that hold prompts are large. No sampler goes here: a trace must arrive whole, and the
  # receiver samples by trace id.
  batch/dfah:
    send_batch_size: 128
    send_batch_max_size: 256
    timeout: 1s

exporters:
  # Stands for the back end that you send traces to today. It logs only their number.
  debug:
    verbosity: basic
  otlphttp/dfah:
    endpoint: ${env:DFAH_SHADOW_URL}
    headers:
      Authorization: Bearer ${env:DFAH_SHADOW_TOKEN}
    compression: gzip
    # Bounded, so that while the receiver is down the copy is dropped and production goes on.
    sending_queue: {queue_size: 100}
    retry_on_failure: {max_elapsed_time: 5m}
  # The coordinator keeps only the traces that a replay started.
  otlphttp/dfah-replays:
    endpoint: ${env:DFAH_SPANS_URL}
    compression: gzip
    sending_queue: {queue_size: 100}
    retry_on_failure: {initial_interval: 1s, max_elapsed_time: 1m}

service:
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [debug]
    traces/dfah:
      receivers: [otlp]
      processors: [batch/dfah]
      exporters: [otlphttp/dfah, otlphttp/dfah-replays]
