# Use this from an overlay that sets namespace and the image; see docs/install.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [certlet.yaml]
