{{- range $name, $own := include "dfah.present" .Values.workers | fromJson }}
{{- include "dfah.reserve" (dict "own" $own "path" (printf "workers.%s" $name) "flags" (dict "agent" "use the pool's agents" "concurrency" "use the pool's concurrency")) }}
{{- $scaling := $own.autoscaling | default dict }}
{{- $concurrency := $own.concurrency | default 16 }}
{{- $options := merge (dict "agent" $own.agents "concurrency" $concurrency "listen" (include "dfah.listen" $)) ($own.options | default dict) }}
{{- $grace := add (max $.Values.episodeTimeoutSeconds ($own.episodeTimeoutSeconds | default 0)) $.Values.drainSeconds }}
{{- $workload := dict "root" $ "component" "worker" "name" $name "own" $own "command" (list "worker") "options" $options "port" 8080 "grace" $grace "isAutoscaled" $scaling.enabled }}
---
{{ include "dfah.deployment" $workload }}
{{- if $scaling.enabled }}
{{- if and (gt (len (include "dfah.present" $.Values.workers | fromJson)) 1) (not (hasKey $scaling "match")) }}
{{- fail (printf "workers.%s would scale on the other pools' episodes too; set its autoscaling.match, such as {model: NAME}" $name) }}
{{- end }}
{{- $least := $scaling.minReplicas | default 0 | int }}
{{- $most := $scaling.maxReplicas | default 10 | int }}
{{- if gt $least $most }}
{{- fail (printf "workers.%s.autoscaling.minReplicas is above maxReplicas" $name) }}
{{- end }}
{{- $query := list }}
{{- range $field, $given := $scaling.match }}
{{- range ternary $given (list $given) (kindIs "slice" $given) }}
{{- $query = append $query (printf "%s=%s" $field (urlquery .)) }}
{{- end }}
{{- end }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "dfah.metadata" $workload | nindent 2 }}
spec:
  scaleTargetRef:
    name: {{ include "dfah.name" $workload }}
  minReplicaCount: {{ $least }}
  maxReplicaCount: {{ $most }}
  {{- if eq $least 0 }}
  {{- /* These govern only the step from and to zero. KEDA warns about them otherwise. */}}
  pollingInterval: {{ $scaling.pollingSeconds | default 10 | int }}
  cooldownPeriod: {{ dig "cooldownSeconds" 300 $scaling | int }}
  {{- end }}
  triggers:
    - type: metrics-api
      metricType: AverageValue
      metadata:
        url: http://{{ include "dfah.fullname" $ }}-coordinator.{{ $.Release.Namespace }}.svc:8080/backlog{{ with $query }}?{{ join "&" . }}{{ end }}
        valueLocation: episodes
        targetValue: {{ $scaling.episodesPerWorker | default $concurrency | int | quote }}
        activationTargetValue: "0"
{{- end }}
{{- end }}
