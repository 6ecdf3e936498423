{{- $plan := include "certlet.plan" . | fromJson }}
{{- $budget := .Values.podDisruptionBudget }}
{{- if and $budget.enabled (not $plan.schedule) }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ quote $plan.name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- toYaml $plan.labels | nindent 4 }}
spec:
  {{- if kindIs "invalid" $budget.minAvailable }}
  maxUnavailable: {{ required "set podDisruptionBudget.maxUnavailable or minAvailable" $budget.maxUnavailable | toJson }}
  {{- else }}
  minAvailable: {{ toJson $budget.minAvailable }}
  {{- end }}
  {{- with $budget.unhealthyPodEvictionPolicy }}
  unhealthyPodEvictionPolicy: {{ . }}
  {{- end }}
  selector:
    matchLabels: {{- toYaml $plan.labels | nindent 6 }}
{{- end }}
