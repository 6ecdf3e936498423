package inject

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/certlet/certlet/internal/api/documents"
)

// root is the user ID of root.
const root = 0

// userIn returns the runAsUser of a pod's spec or of a container, or nil.
func userIn(node documents.Node) *int64 {
	user, err := strconv.ParseInt(node.Get("securityContext", "runAsUser").Text(), 10, 64)
	if err != nil {
		return nil
	}
	return &user
}

// userOf returns the user that a container runs as. It returns nil if that is left to the image or to admission.
func userOf(spec, container documents.Node) *int64 { return cmp.Or(userIn(container), userIn(spec)) }

// oneUser returns the user that all containers run as, if a key that only this user can read serves them all. Otherwise it says why not.
func oneUser(spec documents.Node) (user *int64, whyNot string) {
	var first string
	for _, container := range applications(spec) {
		name := container.Get("name").Text()
		own := userOf(spec, container)
		switch {
		case own == nil:
			return nil, fmt.Sprintf("container %s has no runAsUser", name)
		case *own == root:
			return nil, fmt.Sprintf("container %s runs as root, and may change to another user", name)
		case user != nil && *own != *user:
			return nil, fmt.Sprintf("containers %s and %s run as different users", first, name)
		}
		user = own
		first = cmp.Or(first, name)
	}
	return user, ""
}

// chooseUser returns the runAsUser that the sidecar needs, or nil if it needs none of its own. The sidecar can signal only
// a process of its own user, and a key with the mode 0600 can be read only by that user.
func chooseUser(spec, signalled documents.Node) (user *int64, notes []string) {
	user, whyNot := oneUser(spec)
	if whyNot != "" {
		notes = append(notes, "tls.key will have the mode 0644, which PostgreSQL and libpq refuse, because "+whyNot+
			"; for 0600, give all containers one runAsUser other than 0")
	}
	if signalled.Node != nil {
		user = userOf(spec, signalled)
	}

	// If the user comes from the pod, a later change there applies to the sidecar too.
	if ofPod := userIn(spec); user != nil && ofPod != nil && *user == *ofPod {
		return nil, notes
	}
	return user, notes
}
