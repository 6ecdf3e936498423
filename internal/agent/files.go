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
)

const (
	certFile  = "tls.crt"
	keyFile   = "tls.key"
	rootsFile = "ca.crt"
	// As in the kubelet's volumes, each file is a link through dataLink, which names a folder. One rename then replaces all,
	// and programs that watch a mounted Secret see the events that they expect.
	dataLink      = "..data"
	nextLink      = "..data_tmp"
	versionPrefix = "..version_"
	// failureFile says why the last request failed.
	failureFile = "..failure"
)

// directory is where the pod's containers find the files. Any user may read them, since each container may have its own.
type directory string

func (d directory) path(elem ...string) string {
	return filepath.Join(string(d), filepath.Join(elem...))
}

// Check returns nil if dir holds a valid certificate. The kubelet puts the error in an Event, so it has the agent's last failure.
func Check(dir string) error {
	stored, err := directory(dir).load()
	if errors.Is(err, fs.ErrNotExist) {
		err = errors.New("there is no certificate yet")
	} else if err == nil && !time.Now().Before(stored.expires()) {
		err = errors.New("the certificate has expired")
	}
	if failure, _ := os.ReadFile(directory(dir).path(failureFile)); err != nil && len(failure) > 0 {
		return fmt.Errorf("%w: %s", err, failure)
	}
	return err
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

func (d directory) save(i *identity) error {
	chain, key, svidErr := i.svid.Marshal()
	roots, rootsErr := i.roots.Marshal()
	// The last version stays until the next is written, for a reader that has just followed the link.
	if err := cmp.Or(svidErr, rootsErr, d.prune()); err != nil {
		return err
	}
	version := versionPrefix + rand.Text()
	if err := makeDir(d.path(version)); err != nil {
		return err
	}
	files := map[string][]byte{certFile: chain, keyFile: key, rootsFile: roots}
	for name, content := range files {
		if err := cmp.Or(os.WriteFile(d.path(version, name), content, 0o644), os.Chmod(d.path(version, name), 0o644)); err != nil {
			return err
		}
		if err := os.Symlink(filepath.Join(dataLink, name), d.path(name)); err != nil && !errors.Is(err, fs.ErrExist) {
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
		if name := entry.Name(); name == nextLink || name == failureFile || strings.HasPrefix(name, versionPrefix) && name != current {
			err = errors.Join(err, os.RemoveAll(d.path(name)))
		}
	}
	return err
}

func (d directory) saveFailure(err error) error {
	return os.WriteFile(d.path(failureFile), []byte(err.Error()), 0o644)
}

// makeDir makes a folder that all may read, whatever the umask.
func makeDir(path string) error {
	if err := os.Mkdir(path, 0o755); errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return os.Chmod(path, 0o755)
}
