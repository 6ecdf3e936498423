{{- $plan := include "certlet.plan" . | fromJson }}
{{- if $plan.signs }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $plan.name }}-signer
  namespace: {{ quote .Release.Namespace }}
  labels: {{- toYaml $plan.labels | nindent 4 }}
spec:
  selector: {{- toYaml $plan.labels | nindent 4 }}
  ports:
  - {name: signer, port: 443, targetPort: signer, appProtocol: https}
{{- end }}
