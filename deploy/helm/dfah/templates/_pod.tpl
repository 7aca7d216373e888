{{/* Flags from a map. True is a bare flag, false is none, and a list repeats its flag. */}}
{{- define "dfah.flags" -}}
{{- range $flag, $given := . }}
{{- range $value := ternary $given (list $given) (kindIs "slice" $given) }}
{{- if kindIs "bool" $value }}
{{- if $value }}
- {{ printf "--%s" $flag | quote }}
{{- end }}
{{- else if not (kindIs "invalid" $value) }}
{{- /* As JSON, since a million would otherwise be written 1e+06. */}}
- {{ printf "--%s=%s" $flag (ternary $value (toJson $value) (kindIs "string" $value)) | quote }}
{{- end }}
{{- end }}
{{- end }}
{{- end -}}

{{/* Refuses the `flags` that the chart sets itself among the options in `own`, the values at `path`. */}}
{{- define "dfah.reserve" -}}
{{- range $flag, $instead := .flags -}}
{{- if hasKey ($.own.options | default dict) $flag -}}
{{- fail (printf "remove %s.options.%s: %s" $.path $flag $instead) -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{/* A workload's settings over those of all pods, as JSON. */}}
{{- define "dfah.settings" -}}
{{- $all := deepCopy .root.Values.pods -}}
{{- $_ := set $all "image" (deepCopy .root.Values.image) -}}
{{- if and .own.image (not .own.image.digest) (or .own.image.repository .own.image.tag) -}}
{{- $_ := unset $all.image "digest" -}}
{{- end -}}
{{- $settings := mergeOverwrite $all (deepCopy .own) -}}
{{- range $key := list "env" "envFrom" "volumes" "volumeMounts" -}}
{{- $_ := set $settings $key (concat (get $.root.Values.pods $key | default list) (get $.own $key | default list)) -}}
{{- end -}}
{{- toJson $settings -}}
{{- end -}}

{{/* The longest episode that every pool of a workload's agent covers; if none names it, that any does. */}}
{{- define "dfah.coveredTimeout" -}}
{{- $values := .root.Values -}}
{{- $longest := $values.episodeTimeoutSeconds -}}
{{- $shortest := 0 -}}
{{- range include "dfah.present" $values.workers | fromJson -}}
{{- $covered := max $values.episodeTimeoutSeconds (.episodeTimeoutSeconds | default 0) -}}
{{- $longest = max $longest $covered -}}
{{- if has ($.own.agent | default "") .agents }}{{ $shortest = min $covered ($shortest | default $covered) }}{{ end -}}
{{- end -}}
{{- $shortest | default $longest -}}
{{- end -}}

{{/* Flags for the runs of a submission or of the receiver: their time limit and their policy. */}}
{{- define "dfah.runOptions" -}}
{{- $options := deepCopy (.own.options | default dict) -}}
{{- $timeout := get $options "episode-timeout-s" | default .root.Values.episodeTimeoutSeconds -}}
{{- if gt (float64 $timeout) (float64 (include "dfah.coveredTimeout" .)) -}}
{{- fail (printf "episode-timeout-s of %s is longer than its workers' grace period covers; raise episodeTimeoutSeconds" (.name | default .component)) -}}
{{- end -}}
{{- /* A file sets its own limit, and a frozen plan takes no flags. */ -}}
{{- if not .own.file }}{{ $_ := set $options "episode-timeout-s" $timeout }}{{ end -}}
{{- with .own.agent }}{{ $_ := set $options "agent" . }}{{ end -}}
{{- if .own.policy }}{{ $_ := set $options "policy" (printf "/etc/dfah/%s.policy.json" (include "dfah.name" .)) }}{{ end -}}
{{- toJson $options -}}
{{- end -}}

{{/* With this before its name, a variable reaches the store and not the agent. 0.2 lacks the prefix. */}}
{{- define "dfah.storePrefix" -}}
{{- if not (or .shareStoreSettings (hasPrefix "0.2." (toString .image.tag))) }}DFAH_STORE_{{ end -}}
{{- end -}}

{{- define "dfah.env" -}}
{{- $values := .root.Values -}}
{{- $auth := .settings.natsAuth -}}
{{- $env := dict "DFAH_STORE" (required "set store.url to your bucket, such as s3://BUCKET/FOLDER" $values.store.url) -}}
{{- $prefix := include "dfah.storePrefix" .settings -}}
{{- $_ := set $env (print $prefix "AWS_REGION") $values.store.region -}}
{{- $_ := set $env (print $prefix "AWS_ENDPOINT_URL") $values.store.endpoint -}}
{{- if ne .component "shadow" -}}
{{- $env = merge $env (dict "DFAH_NATS" $values.nats.url "DFAH_NATS_USER" $auth.user) -}}
{{- /* A service that gives up is restarted, and must do so before its startup probe ends. A Job is not. */ -}}
{{- $_ := set $env "DFAH_NATS_WAIT_S" (ternary "3600" "120" (eq .component "submit")) -}}
{{- $files := dict "TOKEN_FILE" $auth.tokenKey "PASSWORD_FILE" $auth.passwordKey "CREDS" $auth.credsKey "CA" $auth.caKey "CERT" $auth.certKey "KEY" $auth.keyKey -}}
{{- range $variable, $key := $files -}}
{{- if $key -}}
{{- $_ := required "natsAuth names a key of a Secret: set natsAuth.existingSecret too" $auth.existingSecret -}}
{{- $_ := set $env (printf "DFAH_NATS_%s" $variable) (printf "/run/secrets/dfah-nats/%s" $key) -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- with $values.otlpEndpoint -}}
{{- $env = merge $env (dict "OTEL_EXPORTER_OTLP_ENDPOINT" . "OTEL_SERVICE_NAME" (include "dfah.name" $)) -}}
{{- end -}}
{{- $entries := dict -}}
{{- range $name, $value := $env -}}
{{- if $value }}{{ $_ := set $entries $name (dict "name" $name "value" $value) }}{{ end -}}
{{- end -}}
{{- /* The last of a name wins, since the API server warns about duplicates. The order is kept for $(NAME). */ -}}
{{- $order := keys $entries | sortAlpha -}}
{{- range concat (.env | default list) (.settings.env | default list) -}}
{{- $_ := set $entries .name . -}}
{{- $order = append (without $order .name) .name -}}
{{- end -}}
{{- range $order }}
- {{ get $entries . | toYaml | indent 2 | trim }}
{{- end }}
{{- end -}}

{{/*
A pod template. Besides a workload's keys it takes `command`, `options` and `grace`, and optionally
`port` (which makes it a service), `env` and `secret` (a Secret of its own to mount).
*/}}
{{- define "dfah.pod" -}}
{{- $values := .root.Values -}}
{{- $settings := include "dfah.settings" . | fromJson -}}
{{- $isJob := eq .component "submit" -}}
{{- /* A Job always has the mount, or the first file to be added would change it. */ -}}
{{- $hasFiles := or $isJob (and (not (has .component (list "coordinator" "console"))) (or $values.files .own.policy)) -}}
{{- $secrets := dict (print "dfah-" .component) .secret "dfah-nats" (ternary "" $settings.natsAuth.existingSecret (eq .component "shadow")) -}}
metadata:
  labels:
    {{- merge (include "dfah.selector" . | fromYaml) ($settings.podLabels | default dict) | toYaml | nindent 4 }}
  {{- $annotations := $settings.podAnnotations | default dict }}
  {{- if $isJob }}
  {{- $_ := set $annotations "checksum/files" (list (include "dfah.filesOfPlan" .) .own.policy | toJson | sha256sum) }}
  {{- end }}
  {{- with $annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  serviceAccountName: {{ $settings.serviceAccountName | default (include "dfah.serviceAccountName" .root) | quote }}
  # Workload identity projects a token of its own.
  automountServiceAccountToken: false
  # They would set variables that start with DFAH_.
  enableServiceLinks: false
  # The pause container is then process 1, and reaps what an agent's tools leave behind.
  shareProcessNamespace: true
  restartPolicy: {{ ternary "Always" "Never" (hasKey . "port") }}
  terminationGracePeriodSeconds: {{ int .grace }}
  securityContext:
    runAsNonRoot: true
    {{- with $settings.runAsUser }}
    runAsUser: {{ int . }}
    runAsGroup: {{ int . }}
    fsGroup: {{ int . }}
    {{- end }}
    seccompProfile:
      type: RuntimeDefault
  {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" }}
  {{- with get $settings $key }}
  {{- dict $key . | toYaml | nindent 2 }}
  {{- end }}
  {{- end }}
  containers:
    - name: {{ .component }}
      {{- with $settings.image }}
      {{- $repository := required "set image.repository to where you pushed the image" .repository }}
      {{- /* As JSON, since the tag 20261225 would otherwise be written 2.0261225e+07. */}}
      {{- $tag := .tag | default $.root.Chart.AppVersion | toJson | trimAll "\"" }}
      image: {{ ternary (printf "%s:%s" $repository $tag) (printf "%s@%s" $repository .digest) (empty .digest) | quote }}
      imagePullPolicy: {{ .pullPolicy }}
      {{- end }}
      command: [dfah]
      args:
        {{- toYaml .command | nindent 8 }}
        {{- include "dfah.flags" .options | trim | nindent 8 }}
      env:
        {{- include "dfah.env" (merge (dict "settings" $settings) .) | trim | nindent 8 }}
      {{- $envFrom := $settings.envFrom | default list }}
      {{- with $values.store.existingSecret }}
      {{- $source := dict "secretRef" (dict "name" .) }}
      {{- with include "dfah.storePrefix" $settings }}{{ $_ := set $source "prefix" . }}{{ end }}
      {{- $envFrom = prepend $envFrom $source }}
      {{- end }}
      {{- with $envFrom }}
      envFrom:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .port }}
      ports:
        - name: http
          containerPort: {{ . }}
      # Importing an agent can be slow.
      startupProbe:
        httpGet: {path: /healthz, port: http}
        periodSeconds: 2
        timeoutSeconds: 2
        failureThreshold: 150
      livenessProbe:
        httpGet: {path: /healthz, port: http}
        periodSeconds: 10
        timeoutSeconds: 5
        # A restart could lose episodes, so it gets as long as a rollout would give.
        failureThreshold: {{ max 6 (div $.grace 10) }}
      readinessProbe:
        httpGet: {path: /readyz, port: http}
        periodSeconds: 10
        timeoutSeconds: 5
      {{- end }}
      resources:
        {{- toYaml $settings.resources | nindent 8 }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
      terminationMessagePolicy: FallbackToLogsOnError
      volumeMounts:
        - {name: tmp, mountPath: /tmp}
        {{- if $hasFiles }}
        - {name: dfah-files, mountPath: /etc/dfah, readOnly: true}
        {{- end }}
        {{- range $volume, $secret := $secrets }}
        {{- if $secret }}
        - {name: {{ $volume }}, mountPath: /run/secrets/{{ $volume }}, readOnly: true}
        {{- end }}
        {{- end }}
        {{- with $settings.volumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumes:
    - name: tmp
      emptyDir: {}
    {{- if $hasFiles }}
    - name: dfah-files
      configMap:
        name: {{ include "dfah.filesName" . }}
        optional: {{ $isJob }}
    {{- end }}
    {{- range $volume, $secret := $secrets }}
    {{- if $secret }}
    - name: {{ $volume }}
      secret:
        secretName: {{ quote $secret }}
        defaultMode: 288  # 0440
    {{- end }}
    {{- end }}
    {{- with $settings.volumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end -}}
