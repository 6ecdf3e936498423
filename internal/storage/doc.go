// Package storage is what certlet keeps on Secrets and ConfigMaps: which keys are whose, so that it ruins nothing that
// it did not make, the format of a key with its certificate, and the reading of credentials and roots.
package storage
