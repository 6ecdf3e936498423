apiVersion: v1
kind: ConfigMap
metadata:
  name: wildcard.certificate
  labels: {certlet.io/kind: Certificate}
data:
  spec: |
    secretName: wildcard-tls
    dnsNames: [example.com, "*.example.com"]
    privateKey: {algorithm: ECDSA}
    issuerRef: {name: letsencrypt}
