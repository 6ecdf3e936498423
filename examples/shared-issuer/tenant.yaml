apiVersion: v1
kind: ConfigMap
metadata:
  name: www.certificate
  labels: {certlet.io/kind: Certificate}
data:
  spec: |
    secretName: www-tls
    dnsNames: [www.shop.example.com]
    duration: 30d
    privateKey: {algorithm: ECDSA}
    issuerRef: {name: corp}
