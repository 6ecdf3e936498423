{{- if .Values.networkPolicy.enabled }}
{{- $plan := include "certlet.plan" . | fromJson }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ quote $plan.name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- toYaml $plan.labels | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- toYaml $plan.labels | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
  - ports: [{port: 9402}]
    {{- with .Values.networkPolicy.metricsFrom }}
    from: {{- toYaml . | nindent 4 }}
    {{- end }}
  {{- if has "challenges" $plan.controllers }}
  - ports: [{port: 8089}]
  {{- end }}
  {{- if $plan.signs }}
  - ports: [{port: 9443}]
  {{- end }}
  egress: {{- toYaml .Values.networkPolicy.egress | nindent 2 }}
{{- end }}
