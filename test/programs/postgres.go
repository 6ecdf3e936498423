package programs

import (
	"context"
	"path/filepath"
)

// postgres also looks where Debian keeps each version's programs, which is on no PATH.
func postgres(ctx context.Context, p Program) (string, error) {
	if found, _ := filepath.Glob(filepath.Join("/usr/lib/postgresql/*/bin", string(p))); len(found) > 0 {
		return found[len(found)-1], nil
	}
	return system(ctx, p)
}
