{{- $plan := include "certlet.plan" . | fromJson }}
{{- if has "challenges" $plan.controllers }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $plan.name }}-http01
  namespace: {{ quote .Release.Namespace }}
  labels: {{- toYaml $plan.labels | nindent 4 }}
spec:
  {{- if eq (.Values.http01ServiceType | default "") "NodePort" }}
  type: NodePort
  {{- end }}
  selector: {{- toYaml $plan.labels | nindent 4 }}
  ports:
  - {name: http01, port: 8089, targetPort: http01, appProtocol: http}
{{- end }}
