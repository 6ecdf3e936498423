apiVersion: v1
kind: ConfigMap
metadata:
  name: letsencrypt.issuer
  labels: {certlet.io/kind: Issuer}
data:
  spec: |
    acme:
      # For production, use https://acme-v02.api.letsencrypt.org/directory.
      server: https://acme-staging-v02.api.letsencrypt.org/directory
      privateKeySecretRef: {name: letsencrypt-account}
      solvers:
      - http01:
          ingress: {ingressClassName: traefik}
