package command

import (
	"encoding/json"
	"io"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/certlet/certlet/internal/cli/status"
)

// statusFormat is the value of --output.
type statusFormat string

const (
	asText statusFormat = ""
	asWide statusFormat = "wide"
	asJSON statusFormat = "json"
	asYAML statusFormat = "yaml"
)

// isData reports whether the format is for programs.
func (f statusFormat) isData() bool { return f == asJSON || f == asYAML }

// write writes a list of entries or, if the user has named one, that entry alone.
func (f statusFormat) write(w io.Writer, entries []status.Entry, named bool) error {
	switch {
	case f.isData() && named:
		return writeData(w, f, entries[0])
	case f.isData():
		return writeData(w, f, entries)
	case f == asWide:
		return status.WriteWideTable(w, entries, time.Now())
	case named:
		_, err := io.WriteString(w, entries[0].Tree(time.Now()))
		return err
	}
	return status.WriteTable(w, entries, time.Now())
}

func writeData[T status.Entry | []status.Entry](w io.Writer, format statusFormat, value T) error {
	if format == asJSON {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		return encoder.Encode(value)
	}
	text, err := yaml.Marshal(value)
	if err != nil {
		return err
	}
	_, err = w.Write(text)
	return err
}
