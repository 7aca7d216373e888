{{- $own := .Values.shadow -}}
{{- if $own.enabled }}
{{- $_ := required "set shadow.agent to the agent that replays the traffic" $own.agent }}
{{- $secret := required "whoever reaches the receiver can spend: set shadow.existingSecret to a Secret with a bearer token" $own.existingSecret }}
{{- $workload := dict "root" . "component" "shadow" "own" $own "command" (list "shadow" "serve") "secret" $secret "port" 4318 "grace" 30 }}
{{- $fixed := dict "host" (ternary "::" "0.0.0.0" .Values.ipv6) "port" 4318 "token-file" (printf "/run/secrets/dfah-shadow/%s" $own.tokenKey) }}
{{- with $own.pseudonymKey }}
{{- $_ := set $fixed "key-file" (printf "/run/secrets/dfah-shadow/%s" .) }}
{{- end }}
{{- $_ := set $workload "options" (merge $fixed (include "dfah.runOptions" $workload | fromJson)) }}
{{ include "dfah.deployment" $workload }}
---
{{ include "dfah.service" $workload }}
{{- end }}
