{{- $own := .Values.console | default dict -}}
{{- if $own.enabled }}
{{- $secret := required "whoever reaches the console can spend: set console.existingSecret to a Secret with a token" $own.existingSecret }}
{{- include "dfah.reserve" (dict "own" $own "path" "console" "flags" (dict "allow-host" "list the names in console.hosts")) }}
{{- $workload := dict "root" . "component" "console" "own" $own "command" (list "console") "secret" $secret "port" 8080 "grace" 30 }}
{{- $service := printf "%s.%s" (include "dfah.name" $workload) .Release.Namespace }}
{{- $hosts := list (include "dfah.name" $workload) $service (print $service ".svc") (print $service ".svc.cluster.local") }}
{{- $fixed := dict "listen" (include "dfah.listen" .) "allow-host" (concat $hosts ($own.hosts | default list)) }}
{{- range $flag, $key := dict "token-file" $own.tokenKey "read-token-file" $own.readTokenKey }}
{{- with $key }}{{ $_ := set $fixed $flag (printf "/run/secrets/dfah-console/%s" .) }}{{ end }}
{{- end }}
{{- if not (or $own.tokenKey $own.readTokenKey) }}{{ fail "set console.tokenKey, console.readTokenKey or both" }}{{ end }}
{{- $_ := set $workload "options" (merge $fixed ($own.options | default dict)) }}
{{ include "dfah.deployment" $workload }}
---
{{ include "dfah.service" $workload }}
{{- end }}
