{{- define "dfah.jobSpec" -}}
{{- $options := include "dfah.runOptions" . | fromJson -}}
{{- if $options.policy }}{{ $options = merge $options (dict "mode" "blocking") }}{{ end -}}
{{- /* The run is named after the Job, so a retried pod rejoins it and pays for nothing twice. */ -}}
{{- $options = merge $options (dict "name" "$(JOB_NAME)-$(JOB_UID)" "wait" true) -}}
{{- $env := list -}}
{{- range $variable, $label := dict "JOB_NAME" "job-name" "JOB_UID" "controller-uid" -}}
{{- $field := dict "fieldPath" (printf "metadata.labels['batch.kubernetes.io/%s']" $label) -}}
{{- $env = append $env (dict "name" $variable "valueFrom" (dict "fieldRef" $field)) -}}
{{- end -}}
backoffLimit: {{ dig "backoffLimit" 2 .own | int }}
{{- with .own.activeDeadlineSeconds }}
activeDeadlineSeconds: {{ int . }}
{{- end }}
podFailurePolicy:
  rules:
    - action: Ignore
      onPodConditions:
        - {type: DisruptionTarget, status: "True"}
    # Bad usage, or no usable group. 1 is a failed gate, but also a store that is not up yet.
    - action: FailJob
      onExitCodes: {operator: In, values: [2, 3]}
template:
  {{- $pod := dict "command" (list "submit" .own.file | compact) "options" $options "env" $env "grace" 30 }}
  {{- include "dfah.pod" (merge $pod .) | nindent 2 }}
{{- end -}}

{{- range $name, $own := include "dfah.present" .Values.submit | fromJson }}
{{- /* With a fixed name, every night would rejoin the first night's run, and pass as it did. */}}
{{- include "dfah.reserve" (dict "own" $own "path" (printf "submit.%s" $name) "flags" (dict "name" "each run is named after its Job")) }}
{{- $workload := dict "root" $ "component" "submit" "name" $name "own" $own }}
{{- $spec := include "dfah.jobSpec" $workload }}
---
apiVersion: batch/v1
{{- if $own.schedule }}
kind: CronJob
metadata:
  {{- include "dfah.metadata" $workload | nindent 2 }}
spec:
  schedule: {{ quote $own.schedule }}
  timeZone: {{ $own.timeZone | default "Etc/UTC" | quote }}
  suspend: {{ $own.suspend | default false }}
  concurrencyPolicy: Forbid
  jobTemplate:
    metadata:
      labels:
        {{- include "dfah.selector" $workload | nindent 8 }}
    spec:
      {{- $spec | nindent 6 }}
{{- else }}
kind: Job
metadata:
  {{- /* A Job cannot be changed. So a change makes a new Job and run, and no change makes none. */}}
  {{- include "dfah.metadata" (set $workload "suffix" (printf "-%s" (sha256sum $spec | trunc 8))) | nindent 2 }}
spec:
  {{- $spec | nindent 2 }}
{{- end }}
{{- end }}
