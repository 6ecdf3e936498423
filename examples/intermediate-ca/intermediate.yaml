apiVersion: v1
kind: ConfigMap
metadata:
  name: issuing-ca.certificate
  labels: {certlet.io/kind: Certificate}
data:
  spec: |
    secretName: issuing-ca
    commonName: Example issuing CA
    isCA: true
    duration: 365d
    privateKey: {algorithm: ECDSA}
    issuerRef: {name: root}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: issuing.issuer
  labels: {certlet.io/kind: Issuer}
data:
  spec: |
    ca: {secretName: issuing-ca}
