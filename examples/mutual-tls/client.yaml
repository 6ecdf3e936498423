apiVersion: v1
kind: ConfigMap
metadata:
  name: billing.certificate
  labels: {certlet.io/kind: Certificate}
data:
  spec: |
    secretName: billing-tls
    commonName: billing
    usages: [digital signature, client auth]
    duration: 30d
    privateKey: {algorithm: ECDSA}
