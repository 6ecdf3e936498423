package names

// These label selectors match the Secrets and ConfigMaps that certlet did not write, and that hold none of its objects.
const (
	OtherSecrets    = "!" + ManagedLabel
	OtherConfigMaps = OtherSecrets + ",!" + KindLabel
)

// Installed is the label selector for the resources that certlet manifests, the chart and the base for kustomize install.
const Installed = "app.kubernetes.io/name=certlet"
