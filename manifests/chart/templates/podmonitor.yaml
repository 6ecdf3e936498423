{{- $plan := include "certlet.plan" . | fromJson }}
{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ quote $plan.name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- merge (dict) $plan.labels (.Values.podMonitor.labels | default dict) | toYaml | nindent 4 }}
spec:
  {{- /* The alerts look for a job whose name holds "certlet", whatever the release is called. */}}
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- toYaml $plan.labels | nindent 6 }}
  podMetricsEndpoints:
  - port: http
    {{- with .Values.podMonitor.interval }}
    interval: {{ quote . }}
    {{- end }}
{{- end }}
