package programs

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
)

// debian unpacks a package into the cache, where the program is in folder.
// Installing the package would start a service on the machine.
func debian(name, folder string) source {
	return func(ctx context.Context, p Program) (string, error) {
		dir, err := Cached(ctx, "debian-"+name, func(dir string) error {
			progress("unpacking Debian's " + name)
			cmd := exec.CommandContext(ctx, "sh", "-c", `apt-get download "$0" && dpkg --extract ./*.deb . && rm ./*.deb`, name)
			cmd.Dir = dir
			return Run(cmd)
		})
		if err != nil {
			return "", err
		}
		path := filepath.Join(dir, folder, string(p))
		if !exists(path) {
			return "", fmt.Errorf("the package %s has no %s/%s", name, folder, p)
		}
		return path, nil
	}
}
