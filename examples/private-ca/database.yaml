apiVersion: v1
kind: ConfigMap
metadata:
  name: database.certificate
  labels: {certlet.io/kind: Certificate}
data:
  spec: |
    secretName: database-tls
    dnsNames: [database.corp.example.com]
    duration: 30d
    privateKey: {algorithm: ECDSA}
    issuerRef: {name: corp}
