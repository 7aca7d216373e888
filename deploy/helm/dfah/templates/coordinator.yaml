{{- $own := .Values.coordinator -}}
{{- $options := merge (dict "listen" (include "dfah.listen" .) "nats-replicas" .Values.nats.replicas) ($own.options | default dict) -}}
{{- if $own.receiveSpans }}
{{- $_ := set $options "spans-listen" (include "dfah.listen" . | replace ":8080" ":4318") }}
{{- end }}
{{- $workload := dict "root" . "component" "coordinator" "own" $own "command" (list "coordinator") "options" $options "port" 8080 "grace" 30 -}}
{{ include "dfah.deployment" $workload }}
---
{{ include "dfah.service" $workload }}
