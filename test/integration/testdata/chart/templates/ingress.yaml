apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ .Release.Name }}
  annotations:
    cert-manager.io/issuer: {{ .Release.Name }}-ca
    cert-manager.io/private-key-algorithm: ECDSA
spec:
  tls:
  - {hosts: [{{ .Values.host }}], secretName: {{ .Release.Name }}-tls}
  defaultBackend:
    service: {name: {{ .Release.Name }}, port: {number: 80}}
