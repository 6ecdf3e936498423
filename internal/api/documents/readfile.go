package documents

import (
	"fmt"
	"io"
	"os"
)

// ReadFile reads a file that a flag names, and fails if it has more than limit bytes. The path - is stdin, unless stdin is nil.
func ReadFile(path string, stdin io.Reader, limit int) ([]byte, error) {
	source := stdin
	if path != "-" || stdin == nil {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }()
		source = file
	}

	data, err := io.ReadAll(io.LimitReader(source, int64(limit)+1))
	if len(data) > limit {
		return nil, fmt.Errorf("%s is larger than the limit of %d KiB", path, limit>>10)
	}
	return data, err
}
