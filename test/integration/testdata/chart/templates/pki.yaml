apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ .Release.Name }}-bootstrap
spec: {{ toJson .Values.issuer }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ .Release.Name }}-ca
  labels: {app.kubernetes.io/managed-by: {{ .Release.Service }}}
spec:
  secretName: {{ .Release.Name }}-ca
  isCA: true
  duration: 87600h
  commonName: {{ .Release.Name }} CA
  privateKey: {algorithm: ECDSA}
  issuerRef: {name: {{ .Release.Name }}-bootstrap}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ .Release.Name }}-ca
spec:
  ca: {secretName: {{ .Release.Name }}-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ .Release.Name }}-api
spec:
  secretName: {{ .Release.Name }}-api
  dnsNames: [api.{{ .Release.Namespace }}.svc]
  privateKey: {algorithm: ECDSA}
  revisionHistoryLimit: 1
  issuerRef: {name: {{ .Release.Name }}-ca}
