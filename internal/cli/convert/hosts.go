package convert

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"

	"github.com/certlet/certlet/internal/api/certmanager"
	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
)

// extras holds cert-manager's annotations that add names to an object's hosts, or leave listeners out. certlet has no such annotations.
type extras struct{ dnsNames, ipAddresses, uris, ignoredListeners []string }

// takeExtras returns the extras, and removes them from annotations.
func takeExtras(annotations map[string]string) extras {
	var e extras
	e.dnsNames = takeList(annotations, certmanager.AltNames)
	e.ipAddresses = takeList(annotations, certmanager.IPSANs)
	e.uris = takeList(annotations, certmanager.Group+"/uri-sans")
	e.ignoredListeners = takeList(annotations, certmanager.IgnoredListeners)
	return e
}

// takeList removes an annotation, and returns its comma-separated items.
func takeList(annotations map[string]string, key string) []string {
	items := certmanager.List(annotations[key])
	delete(annotations, key)
	return items
}

func (e extras) empty() bool {
	return len(e.dnsNames)+len(e.ipAddresses)+len(e.uris)+len(e.ignoredListeners) == 0
}

// spec returns the spec in the annotation certlet.io/certificate-spec, with its names set to the hosts and the extra names.
func (e extras) spec(annotations map[string]string, hosts []string) (documents.Node, error) {
	spec, err := documents.ParseMapping(annotations[names.CertificateSpecAnnotation])
	if err != nil {
		return documents.Node{}, fmt.Errorf("the annotation %s: %w", names.CertificateSpecAnnotation, err)
	}

	set := func(field string, values ...[]string) {
		if all := slices.Concat(values...); len(all) > 0 {
			spec.Set(field, documents.TextList(all...))
		}
	}

	var dnsNames, addresses []string
	for _, host := range hosts {
		if net.ParseIP(host) != nil {
			addresses = append(addresses, host)
		} else if !slices.Contains(dnsNames, host) {
			dnsNames = append(dnsNames, host)
		}
	}

	set("dnsNames", dnsNames, e.dnsNames)
	set("ipAddresses", addresses, e.ipAddresses)
	set("uris", e.uris)
	return spec, nil
}

// addToRoute puts the extra names into the annotation certlet.io/certificate-spec.
func (e extras) addToRoute(route documents.Node, annotations map[string]string) error {
	var hosts []string
	host := route.Get("spec", "host").Text()
	switch {
	case strings.EqualFold(route.Get("spec", "tls", "termination").Text(), "passthrough"):
		return errors.New("a passthrough Route holds no certificate; write a Certificate, and mount its Secret in the pod")
	case e.empty():
		return nil
	case len(e.dnsNames) > 0 && host == "":
		return fmt.Errorf("with alt-names, it needs spec.host; or list all the names as dnsNames in %s", names.CertificateSpecAnnotation)
	case len(e.dnsNames) > 0:
		hosts = []string{host}
	}

	spec, err := e.spec(annotations, hosts)
	if err != nil {
		return err
	}
	var text strings.Builder
	if err := documents.Write(&text, spec); err != nil {
		return err
	}
	annotations[names.CertificateSpecAnnotation] = text.String()
	return nil
}

// writeCertificates adds to result the Certificates that cert-manager would create for parent. It removes the annotations
// that would ask certlet to create them too.
func (e extras) writeCertificates(parent documents.Node, annotations map[string]string, result *Result) error {
	hosts := e.hostsBySecret(parent)
	if len(hosts) == 0 && parentKind(parent) == "ListenerSet" {
		return errors.New("no listener has the hostname and tls.certificateRefs that a Certificate needs; add them")
	}
	if len(hosts) == 0 {
		return fmt.Errorf("it has no Secret with hosts; add one, or list all the names as dnsNames in %s", names.CertificateSpecAnnotation)
	}

	issuerRef := documents.Mapping()
	issuerRef.Set("name", documents.Text(annotations[names.IssuerAnnotation]))

	// The Certificates get the parent's labels, because a solver's selector may match them. They do not get its annotations.
	metadata := documents.Mapping()
	setStrings(metadata, "labels", carried(parent, "labels"))
	template := documents.Mapping()
	template.Set("metadata", metadata)

	secrets := slices.Sorted(maps.Keys(hosts))
	for _, secret := range secrets {
		spec, err := e.spec(annotations, hosts[secret])
		if err != nil {
			return err
		}
		spec.Set("secretName", documents.Text(secret))
		spec.Set("issuerRef", issuerRef)

		certificate, _, err := toConfigMap(template, objects.ID{Kind: objects.Certificate, Name: secret}, parent.Namespace(), spec)
		if err != nil {
			return fmt.Errorf("in the Certificate for the Secret %s, %w", secret, err)
		}
		result.Added = append(result.Added, certificate.Object)
		result.Notes = append(result.Notes, certificate.Notes...)
	}

	delete(annotations, names.IssuerAnnotation)
	delete(annotations, names.CertificateSpecAnnotation)
	result.notef("it now has Certificates of its own, which you must change when its hosts change: %s; "+
		"to have certlet follow its hosts instead, leave it unconverted and run certlet with %s", strings.Join(secrets, ", "), flagsFor(parent))
	return nil
}

// flagsFor returns the flags with which the daemon serves cert-manager's annotations on an Ingress, Gateway or ListenerSet.
func flagsFor(parent documents.Node) string {
	const flag = "--cert-manager-annotations"
	switch parentKind(parent) {
	case "Gateway":
		return flag + " --controllers='*,gateways'"
	case "ListenerSet":
		return flag + " --controllers='*,listenersets'"
	}
	return flag
}

// hostsBySecret returns the hosts of an Ingress, Gateway or ListenerSet, by the name of the Secret that serves them.
func (e extras) hostsBySecret(parent documents.Node) map[string][]string {
	hosts := map[string][]string{}
	add := func(secret, host documents.Node) {
		if secret.Text() != "" && host.Text() != "" {
			hosts[secret.Text()] = append(hosts[secret.Text()], host.Text())
		}
	}

	for _, entry := range parent.Get("spec", "tls").Items() {
		for _, host := range entry.Get("hosts").Items() {
			add(entry.Get("secretName"), host)
		}
	}
	for _, listener := range parent.Get("spec", "listeners").Items() {
		if slices.Contains(e.ignoredListeners, listener.Get("name").Text()) || listener.Get("tls", "mode").Text() == "Passthrough" {
			continue
		}
		for _, ref := range listener.Get("tls", "certificateRefs").Items() {
			if isLocalSecret(ref, parent.Namespace()) {
				add(ref.Get("name"), listener.Get("hostname"))
			}
		}
	}
	return hosts
}

// isLocalSecret reports whether a listener's certificateRef can be a Secret in the parent's namespace, which may be unknown.
func isLocalSecret(ref documents.Node, parentNamespace string) bool {
	if cmp.Or(ref.Get("kind").Text(), "Secret") != "Secret" {
		return false
	}
	namespace := ref.Get("namespace").Text()
	return namespace == "" || parentNamespace == "" || namespace == parentNamespace
}
