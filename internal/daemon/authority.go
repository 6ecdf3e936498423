package daemon

// Authority says why a replica may make a write: because it leads, or because it answers a caller.
type Authority int

const (
	// AsLeader is for the work of the controllers' loops. Such a write is refused unless this replica holds the Lease,
	// and is slowed down if another writer keeps undoing it.
	AsLeader Authority = iota
	// ForCaller is for answering a tenant, a pod or a request for a CRL. A caller cannot choose the replica, so every
	// replica may make such a write. It must name the version that it replaces.
	ForCaller
)

// Fence returns why this replica may not write as the leader just now, or nil.
type Fence func() error

// Check returns why this replica may not write on the given authority, or nil.
// The clients of the API server check by themselves, so call it only before changing something outside the cluster.
func (f Fence) Check(authority Authority) error {
	if authority == ForCaller {
		return nil
	}
	return f()
}
