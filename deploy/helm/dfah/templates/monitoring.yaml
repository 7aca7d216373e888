{{- $monitoring := .Values.monitoring -}}
{{- $all := dict "root" . "labels" $monitoring.labels -}}
{{- if $monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "dfah.metadata" $all | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "dfah.selector" $all | nindent 6 }}
    # Its /metrics needs the token.
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: NotIn, values: [console]}
  podMetricsEndpoints:
    - {port: http, path: /metrics}
{{- end }}
{{- if $monitoring.prometheusRule }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "dfah.metadata" $all | nindent 2 }}
spec:
  {{- /* Each release watches its own pods, by the job label that its PodMonitor gives them. */}}
  {{- $job := printf "job=\"%s/%s\"" .Release.Namespace (include "dfah.fullname" .) }}
  {{- .Files.Get "monitoring/alerts.yaml" | replace "job=~\".*dfah.*\"" $job | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- $labels := merge (dict) ($monitoring.labels | default dict) (dict "grafana_dashboard" "1") }}
  {{- include "dfah.metadata" (dict "root" . "suffix" "-dashboard" "labels" $labels) | nindent 2 }}
data:
  dfah.json: {{ .Files.Get "monitoring/dashboard.json" | toJson }}
{{- end }}
