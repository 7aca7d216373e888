# For a scrape job with "dfah" in its name. docs/operations.md says what to do about each.
groups:
  - name: dfah
    rules:
      - alert: DfahNoCoordinator
        expr: absent(dfah_ready{job=~".*dfah.*", component="coordinator"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No coordinator is ready, so no run advances and no pool scales.
      - alert: DfahServiceNotReady
        expr: |
          dfah_ready{job=~".*dfah.*"} == 0
            unless on (job, instance) dfah_worker_draining{job=~".*dfah.*"} == 1
          or up{job=~".*dfah.*"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not ready. Its /readyz and its log say why."
      - alert: DfahRunWaiting
        expr: min by (job, run) (dfah_run_waiting{job=~".*dfah.*"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A run waits. See: dfah status {{ $labels.run }}"
      - alert: DfahRunBroken
        expr: max by (job) (max_over_time(dfah_broken_runs{job=~".*dfah.*"}[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An open run cannot be read. The coordinator's log names it, in run_broken.
      - alert: DfahEpisodesFailing
        expr: |
          max by (job, run) (
            dfah_run_failed_episodes{job=~".*dfah.*"}
              / (dfah_run_done_episodes{job=~".*dfah.*"} >= 20)
          ) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Over a tenth of the episodes of {{ $labels.run }} are unusable."
      - alert: DfahResultsNotStored
        expr: |
          dfah_worker_unstored_results{job=~".*dfah.*"} > 0
            and on (job, instance) (
              dfah_ready{job=~".*dfah.*"} == 0
                or dfah_worker_refused_runs{job=~".*dfah.*", reason="store"} > 0
            )
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} holds paid results. Mend the store before restarting it."
      - alert: DfahShadowGateFailed
        expr: min by (job, stream) (dfah_shadow_policy_passed{job=~".*dfah.*"}) == 0
        labels: {severity: warning}
        annotations:
          summary: "The latest window of {{ $labels.stream }} failed its policy."
      - alert: DfahShadowRefusingTraces
        expr: |
          sum by (job, stream, code) (
            rate(dfah_shadow_requests_total{job=~".*dfah.*", code!~"200|404"}[5m])
          ) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The receiver keeps answering {{ $labels.code }}."
      - alert: DfahShadowStalled
        expr: max by (job, stream, reason) (dfah_shadow_stalled{job=~".*dfah.*"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "No window of {{ $labels.stream }} closes ({{ $labels.reason }}). See: dfah shadow report"
      - alert: DfahWorkerUnable
        expr: max by (job, reason) (dfah_unable_workers{job=~".*dfah.*"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A worker can serve no run ({{ $labels.reason }}). dfah status names it."
      - alert: DfahRunUnusable
        expr: max by (job, run) (dfah_run_unusable{job=~".*dfah.*"}) == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.run }} was sealed with no usable group."
      - alert: DfahGateFailed
        expr: max by (job, run) (dfah_run_gate_failed{job=~".*dfah.*", mode="blocking"}) == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.run }} failed its blocking policy."
