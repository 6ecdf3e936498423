package names

// These label selectors match what is neither written by certlet nor one of its objects.
const (
	OtherSecrets    = "!" + ManagedLabel
	OtherConfigMaps = OtherSecrets + ",!" + KindLabel
)
