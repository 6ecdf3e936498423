package controlplane

import (
	"fmt"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
)

// Request is a request as the API server recorded it.
type Request struct {
	// Time is when it was received.
	Time      time.Time
	User      string
	UserAgent string
	// Verb is as in RBAC: get, list, watch, create and so on.
	Verb  string
	Group string
	// Resource is empty for discovery, health checks and other plain paths.
	Resource    string
	Subresource string
	Namespace   string
	Name        string
	URI         string
	// Code is the HTTP status of the answer.
	Code int
	// Open means that it is a watch, and the API server has not logged its end.
	Open bool
}

// IsWrite reports whether r tried to change something, successfully or not.
func (r Request) IsWrite() bool {
	switch r.Verb {
	case "create", "update", "patch", "delete", "deletecollection":
		return !r.IsSelfReview()
	}
	return false
}

// IsSelfReview reports whether the user asked who they are or what they may do.
// That is a cluster-scoped create, but it stores nothing and anyone may ask.
func (r Request) IsSelfReview() bool {
	switch r.Group {
	case authenticationv1.GroupName:
		return r.Resource == "selfsubjectreviews"
	case authorizationv1.GroupName:
		return r.Resource == "selfsubjectaccessreviews" || r.Resource == "selfsubjectrulesreviews"
	}
	return false
}

// Leaves reports whether r is for a resource outside namespace: in another, in
// all of them, or cluster-scoped. Self-reviews do not count.
func (r Request) Leaves(namespace string) bool {
	return r.Resource != "" && r.Namespace != namespace && !r.IsSelfReview()
}

func (r Request) String() string {
	return fmt.Sprintf("%s %s %s: %d", r.User, r.Verb, r.URI, r.Code)
}
