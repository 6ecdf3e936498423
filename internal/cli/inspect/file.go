package inspect

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/api/records"
)

// FromFile returns what a file holds: one Subject for each Secret, ConfigMap and kubeconfig in it, or else one for the file.
func FromFile(name string, r io.Reader, passwords []string) ([]Subject, error) {
	// This limit is for a backup. Any other file has the limit of a Secret.
	data, err := io.ReadAll(io.LimitReader(r, documents.MaxSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > documents.MaxSize {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", name, documents.MaxSize>>20)
	}
	if subjects := fromManifests(data, passwords); len(subjects) > 0 {
		return subjects, nil
	}

	found := readPart(data, passwords)
	if found.key == nil && bytes.Contains(withoutZeros(data), []byte("apiVersion")) {
		found.caveat = "looks like a manifest, but no Secret, ConfigMap or kubeconfig could be read from it. " +
			"It was only searched for certificates, and no key was checked; see that its YAML and its kind are right"
	}
	switch {
	case len(found.certificates) > 0 || len(found.lists) > 0 || found.key != nil:
		return []Subject{{Title: "File " + name, parts: []part{found}}}, nil
	case found.isEmpty():
		return nil, errors.New(name + " holds no certificate, private key or CRL; " +
			"certlet reads PEM, DER, PKCS#7, PKCS#12, JKS, kubeconfigs, and manifests of Secrets and ConfigMaps")
	}
	return nil, fmt.Errorf("%s %s%s", name, found.damage, found.locked)
}

// fromManifests returns nil if data is not YAML or JSON with Kubernetes objects.
func fromManifests(data []byte, passwords []string) []Subject {
	// Most files are not manifests, and the error may quote a line with a key.
	all, _ := documents.Read(bytes.NewReader(data))

	var subjects []Subject
	for _, obj := range all {
		kind, name := obj.Get("kind").Text(), obj.Get("metadata", "name").Text()
		record, isRecord := records.OfSecret(name)
		switch {
		case kind == "Secret" && (!isRecord || record.InInventory):
			subjects = append(subjects, fromFields("Secret "+name, obj.Get("data"), obj.Get("stringData"), passwords))
		case kind == "ConfigMap":
			subjects = append(subjects, fromFields("ConfigMap "+name, obj.Get("binaryData"), obj.Get("data"), passwords))
		case kind == "Config":
			subjects = append(subjects, fromKubeconfig(obj))
		}
	}
	return slices.DeleteFunc(subjects, Subject.IsEmpty)
}

// fromFields reads a manifest's two maps: one whose values are in base64, and one whose values are text.
func fromFields(title string, encoded, plain documents.Node, passwords []string) Subject {
	data := map[string][]byte{}
	var damaged []part
	for key, value := range encoded.Fields() {
		if content, isBase64 := decode(value); isBase64 {
			data[key] = content
		} else {
			damaged = append(damaged, part{name: key, damage: notBase64})
		}
	}
	for key, value := range plain.Fields() {
		data[key] = []byte(value.Text())
	}

	s := FromData(title, data, passwords)
	s.parts = append(s.parts, damaged...)
	return s
}

func decode(value documents.Node) (data []byte, isBase64 bool) {
	data, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(value.Text()), ""))
	return data, err == nil
}

// fromKubeconfig reads only what is in the kubeconfig itself. It follows no path, and runs no plugin.
func fromKubeconfig(config documents.Node) Subject {
	s := Subject{Title: "Kubeconfig"}
	add := func(name string, value documents.Node, isTrusted bool) {
		if value.Text() == "" {
			return
		}
		found := part{damage: notBase64}
		if data, isBase64 := decode(value); isBase64 {
			found = readPart(data, nil)
		}
		if found.isEmpty() {
			found.damage = holdsNothing
		}
		found.name = name
		found.isTrusted = isTrusted
		s.parts = append(s.parts, found)
	}

	for _, user := range config.Get("users").Items() {
		name := "user " + user.Get("name").Text()
		add(name+", client-certificate-data", user.Get("user", "client-certificate-data"), false)
		add(name+", client-key-data", user.Get("user", "client-key-data"), false)
		if user.Get("user", "token").Text() != "" {
			s.others = append(s.others, "the token of "+name)
		}
	}
	for _, cluster := range config.Get("clusters").Items() {
		name := "cluster " + cluster.Get("name").Text()
		add(name+", certificate-authority-data", cluster.Get("cluster", "certificate-authority-data"), true)
	}
	return s
}
