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

// cert-manager's drivers. Each one's name also begins those of its attributes.
const (
	csiDriver    = "csi." + certmanager.Group
	spiffeDriver = "spiffe." + csiDriver
)

// FromCSI replaces a volume of cert-manager's CSI drivers with the sidecar, whose files appear where the volume was mounted.
// It fails if the volume asks for something that an identity lacks. It never changes obj, and returns it with an error.
func (in Injector) FromCSI(obj documents.Node) (Result, error) {
	unchanged := Result{Object: obj}
	volumes := slices.DeleteFunc(podTemplate(obj).Get("spec", "volumes").Items(), func(v documents.Node) bool { return !isCSI(v) })
	if len(volumes) == 0 {
		return unchanged, nil
	} else if len(volumes) > 1 {
		return unchanged, errorAt(volumes[1], "a pod has one identity, and this is a second volume of cert-manager's; make it a Certificate")
	}
	name, account := volumes[0].Get("name").Text(), podTemplate(obj).Get("spec", "serviceAccountName").Text()
	notes, err := csiPod{namespace: in.namespaceOf(obj), account: cmp.Or(account, "default")}.review(volumes[0].Get("csi"))
	if err != nil {
		return unchanged, fmt.Errorf("%w; remove that attribute, or replace the volume %s with a Certificate's Secret", err, name)
	}

	changed := obj.Clone()
	template := podTemplate(changed)
	if err := remount(template.Get("spec"), name); err != nil {
		return unchanged, err
	}
	mapping(mapping(template, "metadata"), "annotations").Set(names.IdentityAnnotation, quoted("true"))
	result, err := in.Inject(changed)
	if err != nil {
		return unchanged, err
	}
	result.Notes = slices.Concat([]string{"the volume " + name + " is now the pod's identity, with an ECDSA key as PKCS#8; " +
		"run certlet with --controllers='*,identities'"}, notes, result.Notes)
	return result, nil
}

func isCSI(volume documents.Node) bool {
	return slices.Contains([]string{csiDriver, spiffeDriver}, volume.Get("csi", "driver").Text())
}

// remount removes the driver's volume, and gives its mounts the sidecar's files.
func remount(spec documents.Node, volume string) error {
	setList(spec, "volumes", slices.DeleteFunc(spec.Get("volumes").Items(), isCSI))
	for _, container := range applications(spec) {
		for _, mount := range container.Get("volumeMounts").Items() {
			if mount.Get("name").Text() != volume {
				continue
			}
			if mount.Get("subPath").Text()+mount.Get("subPathExpr").Text() != "" {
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

// csiPod is what the driver's variables stand for. The namespace may be unknown.
type csiPod struct{ namespace, account string }

// fixedAttributes are those of which an identity has one value.
var fixedAttributes = map[string]string{
	"issuer-group": certmanager.Group, "is-ca": "false", "reuse-private-key": "false", "pkcs12-enable": "false",
	"key-algorithm": "ECDSA", "key-size": "256", "key-encoding": "PKCS8",
	"certificate-file": "tls.crt", "privatekey-file": "tls.key", "ca-file": names.CAKey,
}

// review returns what the user must see to, or the first attribute that an identity cannot match.
func (p csiPod) review(csi documents.Node) (notes []string, _ error) {
	for key, node := range csi.Get("volumeAttributes").Fields() {
		value := strings.TrimSpace(node.Text())
		if value == "" {
			continue
		}
		note, err := p.reviewAttribute(strings.TrimPrefix(key, csi.Get("driver").Text()+"/"), value)
		if err != nil {
			return nil, errorAt(node, "%.80s: %v", key, err)
		} else if note != "" {
			notes = append(notes, note)
		}
	}
	return notes, nil
}

func (p csiPod) reviewAttribute(key, value string) (note string, _ error) {
	if only, fixed := fixedAttributes[key]; fixed {
		if !strings.EqualFold(value, only) || strings.HasSuffix(key, "-file") && value != only {
			return "", fmt.Errorf("for an identity this is always %s", only)
		}
		return "", nil
	}
	switch key {
	case "issuer-kind", "fs-group":
		// A ClusterIssuer becomes an Issuer of the same name, and every group may read the files.
		return "", nil
	case "issuer-name":
		return "to keep its Issuer, which then signs for all pods of the namespace, give certlet --identity-issuer=" + value, nil
	case "duration":
		return "to keep its duration, which then holds for all pods of the namespace, give certlet --identity-duration=" + value, nil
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

// expand leaves the variables that differ from pod to pod.
func (p csiPod) expand(text string) string {
	return os.Expand(text, func(variable string) string {
		known := map[string]string{"POD_NAMESPACE": p.namespace, "SERVICE_ACCOUNT_NAME": p.account}
		return cmp.Or(known[variable], "${"+variable+"}")
	})
}

// inNamespace is the pod's namespace, as a regular expression for what expand returns.
func (p csiPod) inNamespace() string { return regexp.QuoteMeta(p.expand("${POD_NAMESPACE}")) }

func checkUsages(list string) error {
	for usage := range strings.SplitSeq(list, ",") {
		// Key encipherment is the driver's default, and means nothing for an ECDSA key.
		has := []string{"digital signature", "signing", "key encipherment", "server auth", "client auth"}
		if usage = strings.TrimSpace(usage); !slices.Contains(has, strings.ToLower(usage)) {
			return fmt.Errorf("an identity is for server auth and client auth, and not for %.40q", usage)
		}
	}
	return nil
}

func (p csiPod) reviewDNSNames(list string) (note string, _ error) {
	ofService := regexp.MustCompile(`^([a-z][-a-z0-9]*)(\.` + p.inNamespace() + `(\.svc(\.[-a-z0-9.]+)?)?)?$`)
	var services []string
	for name := range strings.SplitSeq(list, ",") {
		match := ofService.FindStringSubmatch(strings.TrimSpace(name))
		if match == nil || match[0] == "localhost" {
			return "", fmt.Errorf("an identity has only the names of the Services that select the pod, and %.80q is none", strings.TrimSpace(name))
		}
		services = append(services, match[1])
	}
	slices.Sort(services)
	return "to keep its DNS names, these Services must select its pods: " + strings.Join(slices.Compact(services), ", "), nil
}

func (p csiPod) reviewURI(uri string) (note string, _ error) {
	match := regexp.MustCompile(`^spiffe://([a-z0-9._-]+)/ns/` + p.inNamespace() + `/sa/` + regexp.QuoteMeta(p.account) + `$`).
		FindStringSubmatch(uri)
	if match == nil {
		return "", errors.New("an identity's one URI is spiffe://<trust domain>/ns/<namespace>/sa/<account>")
	}
	return "to keep its URI, give certlet --trust-domain=" + match[1], nil
}
