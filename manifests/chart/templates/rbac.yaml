{{- if .Values.rbac.create }}
{{- $plan := include "certlet.plan" . | fromJson }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ quote $plan.name }}
  namespace: {{ quote .Release.Namespace }}
  {{- with .Values.serviceAccountAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ quote $plan.name }}
  namespace: {{ quote .Release.Namespace }}
rules:
{{ include "certlet.rules" . }}
{{- $bound := dict }}
{{- if has "kubeconfigs" $plan.controllers }}{{ $bound = include "certlet.heldRoles" . | fromJson }}{{ end }}
{{- range $suffix, $role := set $bound "" (dict "kind" "Role" "name" $plan.name) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ print $plan.name $suffix | quote }}
  namespace: {{ quote $.Release.Namespace }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $role.kind }}
  name: {{ quote $role.name }}
subjects:
- kind: ServiceAccount
  name: {{ quote $plan.name }}
  namespace: {{ quote $.Release.Namespace }}
{{- end }}
{{- end }}
