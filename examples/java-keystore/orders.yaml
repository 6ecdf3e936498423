apiVersion: v1
kind: ConfigMap
metadata:
  name: orders.certificate
  labels: {certlet.io/kind: Certificate}
data:
  spec: |
    secretName: orders-tls
    dnsNames: [orders, orders.team.svc]
    privateKey: {algorithm: ECDSA}
    keystores:
      pkcs12: {create: true, password: changeit}
