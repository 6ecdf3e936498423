package agent

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/certlet/certlet/internal/api/sidecar"
)

const (
	// As in the kubelet's volumes, each file is a link through dataLink, which names a folder. One rename then replaces all,
	// and programs that watch a mounted Secret see the events that they expect.
	dataLink      = "..data"
	nextLink      = "..data_tmp"
	versionPrefix = "..version_"
	// failureFile says why the last request failed.
	failureFile = "..failure"
	// earlierFile lists the identities that were replaced, so that a restart of the sidecar forgets none.
	earlierFile = "..earlier"
)

// directory is where the pod's containers find the files.
type directory string

func (d directory) path(elem ...string) string {
	return filepath.Join(string(d), filepath.Join(elem...))
}

// Check returns nil if dir holds a valid certificate. The error quotes the agent's last failure, since the kubelet puts it in an Event.
func Check(dir string) error {
	err := directory(dir).check()
	if err == nil {
		return nil
	}
	if failure, _ := os.ReadFile(directory(dir).path(failureFile)); len(failure) > 0 {
		return fmt.Errorf("%w: %s", err, failure)
	}
	return err
}

func (d directory) check() error {
	stored, err := d.load()
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return errors.New("there is no certificate yet")
	case err != nil:
		return err
	case !time.Now().Before(stored.expires()):
		return errors.New("the certificate has expired")
	}
	return nil
}

func (d directory) load() (*identity, error) {
	chain, chainErr := os.ReadFile(d.path(certFile))
	key, keyErr := os.ReadFile(d.path(keyFile))
	roots, rootsErr := os.ReadFile(d.path(rootsFile))
	if err := cmp.Or(chainErr, keyErr, rootsErr); err != nil {
		return nil, err
	}
	return parseIdentity(chain, key, roots)
}

func (d directory) save(i *identity, formats sidecar.Formats) error {
	files, err := i.encode(formats)
	if err != nil {
		return err
	}

	// Pruning comes first, so that the version being replaced stays until the next save, for a reader that has just followed the link.
	if err := d.prune(); err != nil {
		return err
	}

	version := versionPrefix + rand.Text()
	if err := makeDir(d.path(version)); err != nil {
		return err
	}
	for _, f := range files {
		if err := writeFile(d.path(version, f.name), f.content, f.mode); err != nil {
			return err
		}
		if err := os.Symlink(filepath.Join(dataLink, f.name), d.path(f.name)); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}

	if err := os.Symlink(version, d.path(nextLink)); err != nil {
		return err
	}
	return os.Rename(d.path(nextLink), d.path(dataLink))
}

// prune removes the versions that are not in use, and what a failure or a crash has left.
func (d directory) prune() error {
	current, _ := os.Readlink(d.path(dataLink))
	entries, err := os.ReadDir(string(d))
	for _, entry := range entries {
		name := entry.Name()
		isUnusedVersion := strings.HasPrefix(name, versionPrefix) && name != current
		if isUnusedVersion || name == nextLink || name == failureFile {
			removeErr := os.RemoveAll(d.path(name))
			err = errors.Join(err, removeErr)
		}
	}
	return err
}

func (d directory) saveFailure(err error) error {
	return os.WriteFile(d.path(failureFile), []byte(err.Error()), public)
}

// makeDir makes a folder that all may read, whatever the umask.
func makeDir(path string) error {
	err := os.Mkdir(path, 0o755)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return os.Chmod(path, 0o755)
}

// writeFile writes a file with this mode, whatever the umask.
func writeFile(path string, content []byte, mode fs.FileMode) error {
	if err := os.WriteFile(path, content, mode); err != nil {
		return err
	}
	return os.Chmod(path, mode)
}
