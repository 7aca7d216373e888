{{/* At most 24 characters, which leaves room for a pool's name within a CronJob's 52. */}}
{{- define "dfah.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-dfah" .Release.Name) (contains "dfah" .Release.Name) | replace "." "-" -}}
{{- /* A Service's name must start with a letter. */ -}}
{{- $name = regexReplaceAll "^([0-9])" $name "r${1}" -}}
{{- if gt (len $name) 24 -}}
{{- printf "%s-%s" (trunc 17 $name | trimSuffix "-") (sha256sum $name | trunc 6) -}}
{{- else -}}
{{- $name -}}
{{- end -}}
{{- end -}}

{{- define "dfah.serviceAccountName" -}}
{{- $account := .Values.serviceAccount -}}
{{- $account.name | default (ternary (include "dfah.fullname" .) "default" $account.create) -}}
{{- end -}}

{{/*
The templates below take a workload: a dict of `root`, `component`, `own` (its values) and, for a
pool or a submission, `name`.
*/}}
{{- define "dfah.name" -}}
{{- list (include "dfah.fullname" .root) .component .name | compact | join "-" -}}
{{- end -}}

{{- define "dfah.selector" -}}
app.kubernetes.io/name: dfah
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
{{- with .component }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- with .name }}
dfah/name: {{ quote . }}
{{- end }}
{{- end -}}

{{- define "dfah.labels" -}}
{{ include "dfah.selector" . }}
app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .root.Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .root.Chart.Name .root.Chart.Version | replace "+" "_" }}
{{- end -}}

{{- define "dfah.metadata" -}}
name: {{ include "dfah.name" . }}{{ .suffix }}
namespace: {{ .root.Release.Namespace | quote }}
labels:
  {{- include "dfah.labels" . | nindent 2 }}
  {{- with .labels }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}

{{/* Pools or submissions as JSON, without those that a later values file set to null. */}}
{{- define "dfah.present" -}}
{{- $present := dict -}}
{{- range $name, $own := . }}{{ if not (kindIs "invalid" $own) }}{{ $_ := set $present $name $own }}{{ end }}{{ end -}}
{{- toJson $present -}}
{{- end -}}
