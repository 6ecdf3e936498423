package programs

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime"
	"strings"
)

const releaseSite = "https://dl.k8s.io/release"

// kubernetesRelease downloads a program as the Kubernetes project publishes it.
func kubernetesRelease(site, version string) source {
	return func(ctx context.Context, p Program) (string, error) {
		dir, err := cacheEntry(fmt.Sprintf("%s-v%s", p, version))
		if err != nil {
			return "", err
		}
		path := dir.path(string(p))
		err = dir.ensure(ctx, func() error {
			url := fmt.Sprintf("%s/v%s/bin/%s/%s/%s", site, version, runtime.GOOS, runtime.GOARCH, p)
			progress("downloading " + url)
			if err := os.Mkdir(dir.path(), 0o755); err != nil {
				return err
			}
			return downloadExecutable(ctx, url, path)
		})
		if err != nil {
			return "", err
		}
		return path, nil
	}
}

// downloadExecutable makes path executable only if it matches the checksum
// published beside url.
func downloadExecutable(ctx context.Context, url, path string) error {
	var published bytes.Buffer
	if err := download(ctx, url+".sha256", &published); err != nil {
		return err
	}
	want, _, _ := strings.Cut(strings.TrimSpace(published.String()), " ")

	file, err := os.Create(path)
	if err != nil {
		return err
	}
	hash := sha256.New()
	if err := errors.Join(download(ctx, url, io.MultiWriter(file, hash)), file.Close()); err != nil {
		return err
	}
	if got := hex.EncodeToString(hash.Sum(nil)); got != want {
		return fmt.Errorf("%s has checksum %q, want %q", url, got, want)
	}
	return os.Chmod(path, 0o755)
}

func download(ctx context.Context, url string, to io.Writer) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("GET %s: %s", url, resp.Status)
	}
	if _, err := io.Copy(to, resp.Body); err != nil {
		return fmt.Errorf("GET %s: %w", url, err)
	}
	return nil
}
