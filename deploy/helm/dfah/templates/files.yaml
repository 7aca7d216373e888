{{- $files := deepCopy (.Values.files | default dict) -}}
{{- $workloads := list (dict "root" . "component" "shadow" "own" .Values.shadow) -}}
{{- range $name, $own := .Values.submit -}}
{{- $workloads = append $workloads (dict "root" $ "component" "submit" "name" $name "own" $own) -}}
{{- end -}}
{{- range $workload := $workloads -}}
{{- with .own.policy }}{{ $_ := set $files (printf "%s.policy.json" (include "dfah.name" $workload)) (toJson .) }}{{ end -}}
{{- end -}}
{{- with $files }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "dfah.metadata" (dict "root" $ "suffix" "-files") | nindent 2 }}
data:
  {{- toYaml . | nindent 2 }}
{{- end }}
