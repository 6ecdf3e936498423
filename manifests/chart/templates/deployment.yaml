{{- $plan := include "certlet.plan" . | fromJson }}
{{- if not $plan.schedule }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ quote $plan.name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- toYaml $plan.labels | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- toYaml $plan.labels | nindent 6 }}
  strategy:
    {{- /* With no election, the old pod must be gone before the new one writes. */}}
    type: {{ ternary "RollingUpdate" "Recreate" .Values.leaderElect }}
  template: {{- include "certlet.pod" . | nindent 4 }}
{{- end }}
