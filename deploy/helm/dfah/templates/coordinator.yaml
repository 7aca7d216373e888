{{- $own := .Values.coordinator -}}
{{- $options := merge (dict "listen" (include "dfah.listen" .) "nats-replicas" .Values.nats.replicas) ($own.options | default dict) -}}
{{- $workload := dict "root" . "component" "coordinator" "own" $own "command" (list "coordinator") "options" $options "port" 8080 "grace" 30 -}}
{{ include "dfah.deployment" $workload }}
---
{{ include "dfah.service" $workload }}
