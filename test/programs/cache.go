package programs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"time"
)

// An entry is a folder in the cache that all checkouts share.
type entry string

func cacheEntry(name string) (entry, error) {
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	return entry(filepath.Join(dir, "certlet", runtime.GOOS+"-"+runtime.GOARCH, name)), nil
}

// Cached returns a folder of the cache. The first call for a name has fill put the content in it.
func Cached(ctx context.Context, name string, fill func(dir string) error) (string, error) {
	e, err := cacheEntry(name)
	if err != nil {
		return "", err
	}
	return e.path(), e.ensure(ctx, func() error {
		if err := os.Mkdir(e.path(), 0o755); err != nil {
			return err
		}
		return fill(e.path())
	})
}

func (e entry) path(elem ...string) string {
	return filepath.Join(string(e), filepath.Join(elem...))
}

// marker is written last. Renaming a finished folder into place would not do,
// because a conda environment cannot be moved.
func (e entry) marker() string { return e.path(".complete") }

func (e entry) complete() bool { return exists(e.marker()) }

// ensure calls fill to create the folder, unless some process has done so.
func (e entry) ensure(ctx context.Context, fill func() error) error {
	if e.complete() {
		return nil
	}
	return withLock(ctx, string(e), func() error {
		if e.complete() {
			return nil
		}
		// Whatever is there was left by an interrupted attempt.
		if err := os.RemoveAll(string(e)); err != nil {
			return err
		}
		if err := fill(); err != nil {
			return err
		}
		return os.WriteFile(e.marker(), nil, 0o644)
	})
}

// withLock runs f while no other process or goroutine holds the lock for path.
// The kernel releases the lock when its holder dies.
func withLock(ctx context.Context, path string, f func() error) (err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	lock, err := os.OpenFile(path+".lock", os.O_CREATE|os.O_RDWR, 0o644)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()

	// A blocking flock could not be cancelled, so poll.
	slow := time.After(2 * time.Second)
	for {
		err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return f()
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			return fmt.Errorf("locking %s: %w", lock.Name(), err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-slow:
			progress("waiting for another process to finish " + path)
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func progress(message string) {
	fmt.Fprintln(os.Stderr, "programs:", message)
}
