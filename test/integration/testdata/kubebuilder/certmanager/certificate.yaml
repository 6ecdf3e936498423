apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: selfsigned-issuer, namespace: system}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: serving-cert, namespace: system}
spec:
  secretName: webhook-server-cert
  dnsNames: [NAME.NAMESPACE.svc, NAME.NAMESPACE.svc.cluster.local]
  # The test's API server calls the webhook on loopback.
  ipAddresses: [127.0.0.1]
  issuerRef: {kind: Issuer, name: selfsigned-issuer}
