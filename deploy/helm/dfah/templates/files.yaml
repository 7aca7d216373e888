{{- $workloads := list -}}
{{- if .Values.shadow.enabled }}{{ $workloads = list (dict "root" . "component" "shadow" "own" .Values.shadow) }}{{ end -}}
{{- range $component, $all := dict "worker" .Values.workers "submit" .Values.submit -}}
{{- range $name, $own := include "dfah.present" $all | fromJson -}}
{{- $workloads = append $workloads (dict "root" $ "component" $component "name" $name "own" $own) -}}
{{- end -}}
{{- end -}}
{{- $maps := dict -}}
{{- range $workloads -}}
{{- $name := include "dfah.filesName" . -}}
{{- $_ := set $maps $name (merge (get $maps $name | default dict) (include "dfah.files" . | fromJson)) -}}
{{- end -}}
{{- range $name, $files := $maps }}
{{- if $files }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "dfah.metadata" (dict "root" $ "suffix" (trimPrefix (include "dfah.fullname" $) $name)) | nindent 2 }}
data:
  {{- toYaml $files | nindent 2 }}
{{- end }}
{{- end }}
