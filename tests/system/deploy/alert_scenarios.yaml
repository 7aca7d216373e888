# Series as START+STEP a minute. A scenario is named after its alert, and changes a healthy fleet.
healthy:
  up{instance="w"}: 1+0
  dfah_ready{instance="c",component="coordinator"}: 1+0
  dfah_ready{instance="w",component="worker"}: 1+0
  dfah_worker_unstored_results{instance="w"}: 3+0
  dfah_worker_refused_runs{instance="w",reason="lacks_inputs"}: 1+0
  dfah_ready{instance="leaving",component="worker"}: 0+0
  dfah_worker_draining{instance="leaving"}: 1+0
  dfah_broken_runs{instance="c"}: 0+0
  dfah_run_waiting{run="r"}: 0+0
  dfah_run_done_episodes{run="r"}: 0+100
  dfah_run_failed_episodes{run="r"}: 0+5
  dfah_run_done_episodes{run="young"}: 2+0
  dfah_run_failed_episodes{run="young"}: 1+0
  dfah_shadow_policy_passed{stream="s"}: 1+0
  dfah_shadow_requests_total{stream="s",code="200"}: 0+50
  dfah_shadow_requests_total{stream="s",code="503"}: 7+0
  dfah_unable_workers{reason="wrong_store"}: 0+0
  dfah_run_unusable{run="sealed"}: 0+0
  dfah_run_gate_failed{run="sealed",mode="blocking"}: 0+0
  dfah_run_gate_failed{run="advisory",mode="shadow"}: 1+0
DfahNoCoordinator:
  dfah_ready{instance="c",component="coordinator"}: stale _
DfahServiceNotReady:
  up{instance="w"}: 0+0
DfahRunWaiting:
  dfah_run_waiting{run="r"}: 1+0
DfahRunBroken:
  dfah_broken_runs{instance="c"}: 1+0
DfahEpisodesFailing:
  dfah_run_failed_episodes{run="r"}: 0+20
DfahResultsNotStored:
  dfah_worker_unstored_results{instance="leaving"}: 3+0
DfahResultsNotStored for one run:
  dfah_worker_refused_runs{instance="w",reason="store"}: 1+0
DfahShadowGateFailed:
  dfah_shadow_policy_passed{stream="s"}: 0+0
DfahShadowRefusingTraces:
  dfah_shadow_requests_total{stream="s",code="503"}: 0+9
DfahShadowStalled:
  dfah_shadow_stalled{stream="s",reason="store"}: 1+0
DfahWorkerUnable:
  dfah_unable_workers{reason="wrong_store"}: 1+0
DfahRunUnusable:
  dfah_run_unusable{run="sealed"}: 1+0
DfahGateFailed:
  dfah_run_gate_failed{run="sealed",mode="blocking"}: 1+0
