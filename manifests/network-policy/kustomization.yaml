# Name this under components in an overlay of the base; see docs/install.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [policy.yaml]
