apiVersion: v1
kind: ConfigMap
metadata:
  name: clients.bundle
  labels: {certlet.io/kind: Bundle}
data:
  spec: |
    sources:
    - issuer: certlet-ca
    target:
      configMap: {name: clients, key: ca.crt}
      additionalFormats:
        crl: {key: ca.crl}
