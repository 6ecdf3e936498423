apiVersion: v1
kind: ServiceAccount
metadata:
  name: vault
  annotations:
    # certlet sends this account's tokens to no other server.
    certlet.io/send-to: vault.example.com
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: vault.issuer
  labels: {certlet.io/kind: Issuer}
data:
  spec: |
    vault:
      server: https://vault.example.com:8200
      path: pki/sign/web
      auth:
        kubernetes:
          role: shop
          serviceAccountRef: {name: vault}
