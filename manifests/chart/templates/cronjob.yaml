{{- $plan := include "certlet.plan" . | fromJson }}
{{- if $plan.schedule }}
{{- $timeout := "10m" }}
{{- range .Values.extraArgs }}
{{- if hasPrefix "--once-timeout=" . }}{{ $timeout = trimPrefix "--once-timeout=" . }}{{ end }}
{{- end }}
{{- /* Helm can parse a duration only by adding it to a date. */}}
{{- $timeoutSeconds := toDate "2006-01-02 MST" "1970-01-01 UTC" | mustDateModify $timeout | unixEpoch }}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ quote $plan.name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- toYaml $plan.labels | nindent 4 }}
spec:
  schedule: {{ quote $plan.schedule }}
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    metadata:
      labels: {{- toYaml $plan.labels | nindent 8 }}
    spec:
      {{- /* A pod that never starts must not block every later run. It has ten minutes to start. */}}
      activeDeadlineSeconds: {{ add $timeoutSeconds 600 }}
      backoffLimit: 3
      podFailurePolicy:
        rules:
        {{- /* Exit status 2 means that certlet has done what it could, so another pod would do no better. */}}
        - action: FailJob
          onExitCodes: {containerName: certlet, operator: In, values: [2]}
      template: {{- include "certlet.pod" . | nindent 8 }}
{{- end }}
