# Signs the root with the root's own key.
apiVersion: v1
kind: ConfigMap
metadata:
  name: self.issuer
  labels: {certlet.io/kind: Issuer}
data:
  spec: |
    selfSigned: {}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: root-ca.certificate
  labels: {certlet.io/kind: Certificate}
data:
  spec: |
    secretName: root-ca
    commonName: Example root
    isCA: true
    duration: 3650d
    privateKey: {algorithm: ECDSA}
    issuerRef: {name: self}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: root.issuer
  labels: {certlet.io/kind: Issuer}
data:
  spec: |
    ca: {secretName: root-ca}
