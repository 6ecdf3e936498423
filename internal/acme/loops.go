package acme

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/pkg/informers"
)

// Workers is for a loop that waits on other people's servers. It is so many that
// one that hangs cannot take them all; an idle worker costs nothing.
const Workers = 4096

// Named is a source of the names of the Secrets that begin with prefix.
func Named(secrets *informers.Cache[*corev1.Secret], prefix string) informers.Source {
	return secrets.Keys(func(secret *corev1.Secret) []string {
		if strings.HasPrefix(secret.Name, prefix) {
			return []string{secret.Name}
		}
		return nil
	})
}

// NextPoll is when to look again at something that has been awaited since then:
// soon at first, and later as it lasts.
func NextPoll(since, now time.Time) time.Time {
	return now.Add(min(max(now.Sub(since)/4, 250*time.Millisecond), 30*time.Second))
}
