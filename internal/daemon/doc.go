// Package daemon is the process around the controllers: who leads, what may be sent to the API server and when,
// Events, listeners, and watches of cluster-scoped objects.
package daemon
