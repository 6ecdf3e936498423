package pods

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/certlet/certlet/internal/api/names"
)

// Restart says when certlet restarts the pods of a workload.
type Restart string

// These are the meanings of the annotation certlet.io/restart-on-renewal.
const (
	RestartNever    Restart = "false"
	RestartOnChange Restart = "true"
	// RestartIfStale restarts the pods only if a handshake shows that they still serve an earlier certificate.
	RestartIfStale Restart = "if-stale"
)

// ParseRestart reads certlet.io/restart-on-renewal from the annotations of a workload, or else from those of its pod template, since
// many charts let users annotate only the template. With an error it returns RestartNever.
func ParseRestart(ofWorkload, ofTemplate map[string]string) (Restart, error) {
	text := cmp.Or(ofWorkload[names.RestartAnnotation], ofTemplate[names.RestartAnnotation])
	text = strings.ToLower(strings.TrimSpace(text))
	onChange, err := strconv.ParseBool(text)
	switch {
	case onChange:
		return RestartOnChange, nil
	case Restart(text) == RestartIfStale:
		return RestartIfStale, nil
	case err != nil && text != "":
		return RestartNever, fmt.Errorf(`%s must be "true", "false" or %s`, names.RestartAnnotation, RestartIfStale)
	}
	return RestartNever, nil
}
