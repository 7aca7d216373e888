{{/* The ports of URLs that are separated by commas. */}}
{{- define "dfah.portsOf" -}}
{{- $ports := list -}}
{{- range splitList "," . | compact -}}
{{- $url := urlParse (trim .) -}}
{{- $usual := get (dict "http" 80 "https" 443) $url.scheme | default 4222 -}}
{{- $port := regexFind ":[0-9]+$" $url.host | trimPrefix ":" | default $usual | int -}}
{{- $ports = append $ports (dict "port" $port "protocol" "TCP") -}}
{{- end -}}
{{- uniq $ports | toJson -}}
{{- end -}}

{{/* Admits `from` to a workload's `port`, and lets it reach its own `egress`. Policies add up.
The port is a number, since not every network plugin resolves a name. */}}
{{- define "dfah.allowance" -}}
{{- $spansFrom := ternary .root.Values.networkPolicy.tracesFrom list (not (empty .own.receiveSpans)) }}
{{- if or .from $spansFrom .own.egress }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "dfah.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "dfah.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- if or .from $spansFrom }}
  ingress:
    {{- with .from }}
    - ports: [{port: {{ $.port }}, protocol: TCP}]
      from:
        {{- toYaml . | nindent 8 }}
    {{- end }}
    {{- with $spansFrom }}
    - ports: [{port: 4318, protocol: TCP}]
      from:
        {{- toYaml . | nindent 8 }}
    {{- end }}
  {{- end }}
  {{- with .own.egress }}
  egress:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end -}}

{{- $policy := .Values.networkPolicy -}}
{{- if $policy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "dfah.metadata" (dict "root" .) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "dfah.selector" (dict "root" .) | nindent 6 }}
  policyTypes: [Ingress, Egress]
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    # A policy sees the port behind a Service, which for OpenShift's DNS is not 53.
    - ports: [{port: 5353, protocol: UDP}, {port: 5353, protocol: TCP}]
      to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: openshift-dns}
    - ports: {{ include "dfah.portsOf" .Values.nats.url }}
      {{- with $policy.natsTo }}
      to:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- with list .Values.store.endpoint .Values.otlpEndpoint | compact }}
    - ports: {{ include "dfah.portsOf" (join "," .) }}
    {{- end }}
    {{- with $policy.egress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- $prometheus := $policy.prometheusFrom | default list }}
{{- $from := concat $prometheus ($policy.kedaFrom | default list) }}
{{- include "dfah.allowance" (dict "root" . "component" "coordinator" "own" .Values.coordinator "port" 8080 "from" $from) }}
{{- range $name, $own := include "dfah.present" .Values.workers | fromJson }}
{{- include "dfah.allowance" (dict "root" $ "component" "worker" "name" $name "own" $own "port" 8080 "from" $prometheus) }}
{{- end }}
{{- range $name, $own := include "dfah.present" .Values.submit | fromJson }}
{{- include "dfah.allowance" (dict "root" $ "component" "submit" "name" $name "own" $own) }}
{{- end }}
{{- if (.Values.console).enabled }}
{{- include "dfah.allowance" (dict "root" . "component" "console" "own" .Values.console "port" 8080 "from" $policy.consoleFrom) }}
{{- end }}
{{- if .Values.shadow.enabled }}
{{- $from := concat $prometheus ($policy.tracesFrom | default list) }}
{{- include "dfah.allowance" (dict "root" . "component" "shadow" "own" .Values.shadow "port" 4318 "from" $from) }}
{{- end }}
{{- end }}
