package inject

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/certlet/certlet/internal/api/certmanager"
	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/api/names"
)

// These are the names of cert-manager's CSI drivers. A driver's name is also the prefix of its volume attributes.
const (
	csiDriver    = "csi." + certmanager.Group
	spiffeDriver = "spiffe." + csiDriver
)

// FromCSI replaces a volume of cert-manager's CSI drivers with the sidecar, whose files appear where the volume was mounted.
// It fails if the volume asks for something that an identity lacks. It never modifies obj. On an error, the Result holds obj.
func (in Injector) FromCSI(obj documents.Node) (Result, error) {
	unchanged := Result{Object: obj}
	volumes := slices.DeleteFunc(PodTemplate(obj).Get("spec", "volumes").Items(), func(v documents.Node) bool { return !isCSI(v) })
	if len(volumes) == 0 {
		return unchanged, nil
	}
	if len(volumes) > 1 {
		return unchanged, errorAt(volumes[1], "a pod has one identity, and this is a second volume of cert-manager's; make it a Certificate")
	}

	name := volumes[0].Get("name").Text()
	account := PodTemplate(obj).Get("spec", "serviceAccountName").Text()
	pod := csiPod{namespace: in.namespaceOf(obj), account: cmp.Or(account, "default")}
	notes, err := pod.review(volumes[0].Get("csi"))
	if err != nil {
		return unchanged, fmt.Errorf("%w; remove that attribute, or replace the volume %s with a Certificate's Secret", err, name)
	}

	changed := obj.Clone()
	template := PodTemplate(changed)
	if err := remount(template.Get("spec"), name); err != nil {
		return unchanged, err
	}
	metadata := mapping(template, "metadata")
	mapping(metadata, "annotations").Set(names.IdentityAnnotation, quoted("true"))

	result, err := in.Inject(changed)
	if err != nil {
		return unchanged, err
	}
	replaced := "the volume " + name + " is now the pod's identity, with an ECDSA key as PKCS#8; " +
		"run certlet with --controllers='*,identities'"
	result.Notes = slices.Concat([]string{replaced}, notes, result.Notes)
	return result, nil
}

func isCSI(volume documents.Node) bool {
	return slices.Contains([]string{csiDriver, spiffeDriver}, volume.Get("csi", "driver").Text())
}

// remount removes the driver's volume, and mounts the sidecar's files wherever that volume was mounted.
func remount(spec documents.Node, volume string) error {
	setList(spec, "volumes", slices.DeleteFunc(spec.Get("volumes").Items(), isCSI))
	for _, container := range applications(spec) {
		for _, mount := range container.Get("volumeMounts").Items() {
			if mount.Get("name").Text() != volume {
				continue
			}
			if mount.Get("subPath").Text() != "" || mount.Get("subPathExpr").Text() != "" {
				return errorAt(mount, "a file that is mounted by subPath would never be renewed; mount the whole volume %s", volume)
			}

			readOnly, err := toNode(true)
			if err != nil {
				return err
			}
			mount.Set("name", documents.Text(identityVolume))
			mount.Set("subPath", documents.Text(identitySubPath))
			mount.Set("readOnly", readOnly)
		}
	}
	return nil
}

// csiPod holds the values of the driver's variables for one pod template. The namespace is empty if it is unknown.
type csiPod struct{ namespace, account string }

// fixedAttributes are the volume attributes that cannot be configured for an identity, each with the value that it always has.
var fixedAttributes = map[string]string{
	"issuer-group": certmanager.Group, "is-ca": "false", "reuse-private-key": "false", "pkcs12-enable": "false",
	"key-algorithm": "ECDSA", "key-size": "256", "key-encoding": "PKCS8",
	"certificate-file": "tls.crt", "privatekey-file": "tls.key", "ca-file": names.CAKey,
}

// review returns notes on what the user must do to keep the volume's settings. It fails on the first attribute that an
// identity cannot match.
func (p csiPod) review(csi documents.Node) (notes []string, _ error) {
	for key, node := range csi.Get("volumeAttributes").Fields() {
		value := strings.TrimSpace(node.Text())
		if value == "" {
			continue
		}
		note, err := p.reviewAttribute(strings.TrimPrefix(key, csi.Get("driver").Text()+"/"), value)
		if err != nil {
			return nil, errorAt(node, "%.80s: %v", key, err)
		}
		if note != "" {
			notes = append(notes, note)
		}
	}
	return notes, nil
}

func (p csiPod) reviewAttribute(key, value string) (note string, _ error) {
	if key == "pkcs12-enable" && !strings.EqualFold(value, "false") {
		return "", fmt.Errorf("remove the pkcs12 attributes, and annotate the pod template with %s: pkcs12", names.IdentityFormatsAnnotation)
	}
	if only, fixed := fixedAttributes[key]; fixed {
		matches := strings.EqualFold(value, only)
		if strings.HasSuffix(key, "-file") {
			// File names are case-sensitive.
			matches = value == only
		}
		if !matches {
			return "", fmt.Errorf("for an identity this is always %s", only)
		}
		return "", nil
	}

	switch key {
	case "issuer-kind", "fs-group":
		// A ClusterIssuer becomes an Issuer of the same name, and every container may read the files.
		return "", nil
	case "issuer-name":
		return "to keep its Issuer, which then signs for all pods of the namespace, give certlet --identity-issuer=" + value, nil
	case "duration":
		return "to keep its duration, annotate the pod template with " + names.IdentityDurationAnnotation + ": " + value, nil
	case "renew-before":
		return "renew-before is left out, since an identity is renewed at half its life", nil
	case "key-usages":
		return "", checkUsages(value)
	case "common-name":
		if p.expand(value) != p.account {
			return "", fmt.Errorf("an identity's common name is its ServiceAccount's, %s", p.account)
		}
		return "", nil
	case "dns-names":
		return p.reviewDNSNames(p.expand(value))
	case "uri-sans":
		return p.reviewURI(p.expand(value))
	}
	return "", errors.New("an identity has no such setting")
}

// expand substitutes the driver's variables, except those that differ from pod to pod or are unknown.
func (p csiPod) expand(text string) string {
	return os.Expand(text, func(variable string) string {
		known := map[string]string{"POD_NAMESPACE": p.namespace, "SERVICE_ACCOUNT_NAME": p.account}
		return cmp.Or(known[variable], "${"+variable+"}")
	})
}

// inNamespace returns a regular expression that matches the pod's namespace in the output of expand.
func (p csiPod) inNamespace() string { return regexp.QuoteMeta(p.expand("${POD_NAMESPACE}")) }

func checkUsages(list string) error {
	// Key encipherment is accepted because it is the driver's default. It means nothing for an ECDSA key.
	accepted := []string{"digital signature", "signing", "key encipherment", "server auth", "client auth"}
	for usage := range strings.SplitSeq(list, ",") {
		usage = strings.TrimSpace(usage)
		if !slices.Contains(accepted, strings.ToLower(usage)) {
			return fmt.Errorf("an identity is for server auth and client auth, and not for %.40q", usage)
		}
	}
	return nil
}

func (p csiPod) reviewDNSNames(list string) (note string, _ error) {
	ofService := regexp.MustCompile(`^([a-z][-a-z0-9]*)(\.` + p.inNamespace() + `(\.svc(\.[-a-z0-9.]+)?)?)?$`)
	var services []string
	for name := range strings.SplitSeq(list, ",") {
		name = strings.TrimSpace(name)
		match := ofService.FindStringSubmatch(name)
		if match == nil || match[0] == "localhost" {
			return "", fmt.Errorf("an identity has only the names of the Services that select the pod, and %.80q is none", name)
		}
		services = append(services, match[1])
	}

	slices.Sort(services)
	return "to keep its DNS names, these Services must select its pods: " + strings.Join(slices.Compact(services), ", "), nil
}

func (p csiPod) reviewURI(uri string) (note string, _ error) {
	spiffeID := regexp.MustCompile(`^spiffe://([a-z0-9._-]+)/ns/` + p.inNamespace() + `/sa/` + regexp.QuoteMeta(p.account) + `$`)
	match := spiffeID.FindStringSubmatch(uri)
	if match == nil {
		return "", errors.New("an identity's one URI is spiffe://<trust domain>/ns/<namespace>/sa/<account>")
	}
	return "to keep its URI, give certlet --trust-domain=" + match[1], nil
}
