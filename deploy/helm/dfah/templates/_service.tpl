{{/* A Deployment and its disruption budget. It takes what dfah.pod does, and `isAutoscaled`. */}}
{{- define "dfah.deployment" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "dfah.metadata" . | nindent 2 }}
spec:
  {{- if not .isAutoscaled }}
  replicas: {{ dig "replicas" 1 .own | int }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels:
      {{- include "dfah.selector" . | nindent 6 }}
  template:
    {{- include "dfah.pod" . | nindent 4 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "dfah.metadata" . | nindent 2 }}
spec:
  maxUnavailable: {{ dig "maxUnavailable" "25%" .own | toJson }}
  # Otherwise an outage of the store, which makes every pod unready, would block node drains.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "dfah.selector" . | nindent 6 }}
{{- end -}}

{{- define "dfah.service" -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "dfah.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "dfah.selector" . | nindent 4 }}
  ports:
    - {name: http, port: {{ .port }}, targetPort: http}
    {{- if .own.receiveSpans }}
    - {name: otlp-http, port: 4318, targetPort: 4318}
    {{- end }}
{{- end -}}

{{- define "dfah.listen" -}}
{{- ternary "[::]:8080" "0.0.0.0:8080" .Values.ipv6 -}}
{{- end -}}
