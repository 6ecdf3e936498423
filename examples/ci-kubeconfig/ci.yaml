apiVersion: v1
kind: ConfigMap
metadata:
  name: ci.kubeconfig
  labels: {certlet.io/kind: Kubeconfig}
data:
  spec: |
    secretName: ci
    roles: [edit]
    validity: 24h
    # The job may read this Secret, and so fetch its next token.
    selfRefresh: true
