{{- $plan := include "certlet.plan" . | fromJson }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ quote $plan.name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- toYaml $plan.labels | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- toYaml $plan.labels | nindent 6 }}
