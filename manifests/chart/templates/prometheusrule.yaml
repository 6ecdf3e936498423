{{- $plan := include "certlet.plan" . | fromJson }}
{{- if .Values.prometheusRule.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ quote $plan.name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- merge (dict) $plan.labels (.Values.prometheusRule.labels | default dict) | toYaml | nindent 4 }}
spec: {{- .Files.Get "alerts.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
