{{/* What a workload finds in /etc/dfah, as JSON: `files`, and its own policy. */}}
{{- define "dfah.files" -}}
{{- $files := deepCopy (.root.Values.files | default dict) -}}
{{- with .own.policy }}{{ $_ := set $files (printf "%s.policy.json" (include "dfah.name" $)) (toJson .) }}{{ end -}}
{{- toJson $files -}}
{{- end -}}

{{/*
The ConfigMap that a workload mounts. A service's is named by its content, so a pod keeps the files
that it started with. Submissions share one of a fixed name, so that no Job changes with it.
*/}}
{{- define "dfah.filesName" -}}
{{- include "dfah.fullname" .root }}-files
{{- if ne .component "submit" }}-{{ include "dfah.files" . | sha256sum | trunc 8 }}{{ end -}}
{{- end -}}

{{/*
The files on which a submission's plan depends, as JSON: those that its values name, those that
these files name in turn, and so on. A Python file is named by its module, unless the word is a
YAML key or follows a colon. A computed name, as in `*.txt` or `{language}.txt`, names every file
with that ending.
*/}}
{{- define "dfah.filesOfPlan" -}}
{{- $files := .root.Values.files | default dict -}}
{{- range .own.files -}}
{{- if not (hasKey $files .) }}{{ fail (printf "submit.%s.files names %s, which is not in files" $.name .) }}{{ end -}}
{{- end -}}
{{- $pod := include "dfah.settings" . | fromJson -}}
{{- $text := list .own.agent .own.file .own.options .own.files $pod.env $pod.volumeMounts | toYaml -}}
{{- $used := dict -}}
{{- range until (len $files) -}}
{{- range $name, $content := $files -}}
{{- $word := printf `(^|[^\w-])%s($|[^\w-])` (regexQuoteMeta $name) -}}
{{- if hasSuffix ".py" $name -}}
{{- $word = printf `(^|[^\w:-])%s($|[^\w:-]|:\S)` (trimSuffix ".py" $name | regexQuoteMeta) -}}
{{- end -}}
{{- with ext $name }}{{ $word = printf `%s|([*}"']|%%[sd])%s\b` $word (regexQuoteMeta .) }}{{ end -}}
{{- if and (not (hasKey $used $name)) (regexMatch $word $text) -}}
{{- $_ := set $used $name $content -}}
{{- $text = printf "%s\n%s" $text $content -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- toJson $used -}}
{{- end -}}
