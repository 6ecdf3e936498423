package programs

import (
	"context"
	"fmt"
	"os/exec"
)

// condaForge installs a package in an environment of its own. On a machine
// with neither micromamba nor conda it defers to fallback.
func condaForge(name, version string, fallback source) source {
	return func(ctx context.Context, p Program) (string, error) {
		return condaForgeFile(name, version, "bin/"+string(p), fallback)(ctx, p)
	}
}

// condaForgeFile is condaForge for a program at any path in the package.
func condaForgeFile(name, version, file string, fallback source) source {
	spec := name + "==" + version
	return func(ctx context.Context, p Program) (string, error) {
		env, err := cacheEntry(name + "-" + version)
		if err != nil {
			return "", err
		}
		conda, found := findConda()
		if !found && !env.complete() {
			return fallback(ctx, p)
		}

		path := env.path(file)
		err = env.ensure(ctx, func() error {
			progress("installing " + spec + " from conda-forge")
			return Run(exec.CommandContext(ctx, conda, "create", "--yes", "--quiet", "--prefix", env.path(),
				"--override-channels", "--channel", "conda-forge", spec))
		})
		if err != nil {
			return "", err
		}
		if !exists(path) {
			return "", fmt.Errorf("conda-forge's %s has no %s", spec, p)
		}
		return path, nil
	}
}

func findConda() (path string, found bool) {
	for _, name := range []string{"micromamba", "conda"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, true
		}
	}
	return "", false
}
