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
      - dns01:
          rfc2136:
            nameserver: ns1.example.com:53
            tsigKeyName: certlet
            tsigAlgorithm: HMACSHA256
            tsigSecretSecretRef: {name: tsig, key: secret}
