{{- define "dfah.jobSpec" -}}
{{- $options := include "dfah.runOptions" . | fromJson -}}
{{- if $options.policy }}{{ $options = merge $options (dict "mode" "blocking") }}{{ end -}}
{{- /* The run is named after the Job, so a retried pod rejoins it and pays for nothing twice. */ -}}
{{- $options = merge $options (dict "name" (.run | default "$(JOB_NAME)-$(JOB_UID)") "wait" true) -}}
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

{{/* A hash of a Job's spec without its resources, placement and patience, which change no result. */}}
{{- define "dfah.planChecksum" -}}
{{- $pod := (fromYaml .).template -}}
{{- $container := omit (first $pod.spec.containers) "resources" -}}
{{- list $pod.metadata $container (pick $pod.spec "volumes" "serviceAccountName") | toJson | sha256sum -}}
{{- end -}}

{{/*
The run that a Job takes over from the Job that it replaces, if both have one plan. It is empty under
`helm template`, which does not see the cluster.
*/}}
{{- define "dfah.inheritedRun" -}}
{{- $run := "" -}}
{{- range (lookup "batch/v1" "Job" .root.Release.Namespace "").items -}}
{{- $notes := .metadata.annotations | default dict -}}
{{- if and (eq (get $notes "dfah/plan") $.plan) (not .metadata.deletionTimestamp) -}}
{{- $isItself := eq .metadata.name (print (include "dfah.name" $) $.suffix) -}}
{{- $run = get $notes "dfah/run" | default (ternary "" (printf "%s-%s" .metadata.name .metadata.uid) $isItself) -}}
{{- if $isItself }}{{ break }}{{ end -}}
{{- end -}}
{{- end -}}
{{- $run -}}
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
{{- /* A Job cannot be changed. So a change makes a new Job, and no change makes none. */}}
{{- $_ := set $workload "suffix" (printf "-%s" (sha256sum $spec | trunc 8)) }}
{{- $_ := set $workload "plan" (include "dfah.planChecksum" $spec) }}
{{- $_ := set $workload "run" (include "dfah.inheritedRun" $workload) }}
kind: Job
metadata:
  {{- include "dfah.metadata" $workload | nindent 2 }}
  annotations:
    dfah/plan: {{ quote $workload.plan }}
    {{- with $workload.run }}
    dfah/run: {{ quote . }}
    {{- end }}
spec:
  {{- include "dfah.jobSpec" $workload | nindent 2 }}
{{- end }}
{{- end }}
