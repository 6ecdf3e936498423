apiVersion: v1
kind: ConfigMap
metadata:
  name: api.certificate
  labels: {certlet.io/kind: Certificate}
data:
  spec: |
    secretName: api-tls
    commonName: api.example.com
    dnsNames: [api.example.com]
    duration: 30d
    privateKey: {algorithm: ECDSA}
    issuerRef: {name: issuing}
