package documents

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// File is what one file holds.
type File struct {
	Name    string
	Objects []Node
	// Others are documents that are not for the API server, such as a chart's values. Only a file found in a folder may have any.
	Others []Node
	// Skipped is why nothing was taken from it, where that is no error.
	Skipped error
}

var (
	extensions = []string{".yaml", ".yml", ".json"}
	// aboutCertificates matches a file that would be missed if it were skipped.
	aboutCertificates = regexp.MustCompile(`cert-manager\.io|certlet\.io|tls-acme`)
)

// Load reads files, all the manifests below folders, and stdin for "-". Its error names every file that cannot be read.
func Load(paths []string, stdin io.Reader) (files []File, _ error) {
	var errs []error
	for _, path := range paths {
		var found []File
		var err error
		if path == "-" {
			found, err = readNamed("stdin", stdin)
		} else {
			found, err = load(path)
		}
		files, errs = append(files, found...), append(errs, err)
	}
	return files, errors.Join(errs...)
}

func load(path string) ([]File, error) {
	if info, err := os.Stat(path); err != nil {
		return nil, err
	} else if info.IsDir() {
		return loadFolder(path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	files, err := readNamed(path, file)
	return files, cmp.Or(err, file.Close())
}

func readNamed(name string, r io.Reader) ([]File, error) {
	objects, err := Read(r)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if len(objects) == 0 {
		// That is what a failed kubectl get leaves.
		return []File{{Name: name, Skipped: errors.New("it holds no objects")}}, nil
	}
	return []File{{Name: name, Objects: objects}}, nil
}

func loadFolder(folder string) (files []File, _ error) {
	var errs []error
	walkErr := fs.WalkDir(os.DirFS(folder), ".", func(path string, entry fs.DirEntry, err error) error {
		switch hidden := path != "." && strings.HasPrefix(filepath.Base(path), "."); {
		case err != nil:
			return fmt.Errorf("in %s: %w", folder, err)
		case hidden && entry.IsDir():
			return fs.SkipDir
		case !hidden && !entry.IsDir() && slices.Contains(extensions, strings.ToLower(filepath.Ext(path))):
			file := File{Name: filepath.Join(folder, path)}
			if err := file.readFound(); err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", file.Name, err))
			}
			files = append(files, file)
		}
		return nil
	})
	if walkErr == nil && len(files) == 0 {
		return nil, fmt.Errorf("%s: there is no *.yaml, *.yml or *.json file in or below this folder; name another", folder)
	}
	return files, errors.Join(append(errs, walkErr)...)
}

// readFound reads a file of a folder, which need not hold manifests.
func (f *File) readFound() error {
	file, err := os.Open(f.Name)
	if err != nil {
		return err
	}
	text, err := readText(file)
	if err = cmp.Or(err, file.Close()); err != nil {
		return err
	}
	all, err := parseTemplate(text)
	if err != nil && !errors.Is(err, errTemplate) && aboutCertificates.MatchString(text) {
		return err
	}
	f.Skipped = err
	for _, node := range all {
		kind, group := node.Get("kind").Text(), node.Group()
		if kind == "" || group == "kustomize.config.k8s.io" || kind == "Kustomization" && group == "" {
			f.Others = append(f.Others, node)
		} else {
			f.Objects = append(f.Objects, node)
		}
	}
	return nil
}
