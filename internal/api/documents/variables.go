package documents

import (
	"encoding/hex"
	"regexp"
	"strings"
)

const (
	braced = `\$\{[^{}\n]+\}|\{\{[^{}\n]+\}\}`
	// maskPrefix is like nothing that YAML reads as syntax, and keeps a value in the quotes that it had.
	maskPrefix = "$masked-"
	masked     = `\$masked-(?:[0-9a-f]{2})+\$`
)

var (
	// variable matches those of envsubst and Flux, Helm and Jinja, kustomize, Concourse and Octopus,
	// and the placeholders of argocd-vault-plugin, sed scripts and tutorials.
	variable = regexp.MustCompile(masked + `|` + braced + `|\$\([\w.-]+\)|\$[A-Za-z_]\w*|\(\([\w./-]+\)\)|#\{[\w.-]+\}#?|` +
		`<[A-Za-z][\w :/#.|-]*>|__[A-Z][A-Z0-9_]*__|%[A-Z_]{3,}%|@[A-Z_]{3,}@`)
	bracedVariable = regexp.MustCompile(braced)
	maskedVariable = regexp.MustCompile(masked)
	// templateLogic matches an action that stands for lines, and not for a value.
	templateLogic = regexp.MustCompile(`(?m)^ *\{\{|\{\{-|-\}\}|\{\{ *(?:if|range|with|end)\b|\| *n?indent\b|^ *\{%`)
)

// Variables returns what in text looks like variables that a tool has yet to substitute.
func Variables(text string) []string {
	found := variable.FindAllString(text, -1)
	for i := range found {
		found[i] = Unmask(found[i])
	}
	return found
}

// ReplaceVariables puts value in the place of each.
func ReplaceVariables(text, value string) string {
	return variable.ReplaceAllLiteralString(text, value)
}

// Mask hides the variables whose braces YAML would take for its own, as in name: {{ .Release.Name }}. Write puts them back.
// A template with logic is left as it is, since only rendering it tells what it holds.
func Mask(text string) string {
	if templateLogic.MatchString(text) {
		return text
	}
	return bracedVariable.ReplaceAllStringFunc(text, func(found string) string {
		return maskPrefix + hex.EncodeToString([]byte(found)) + "$"
	})
}

// Unmask is the reverse of Mask.
func Unmask(text string) string {
	return maskedVariable.ReplaceAllStringFunc(text, func(found string) string {
		// The pattern has let only hexadecimal through.
		plain, _ := hex.DecodeString(strings.TrimSuffix(strings.TrimPrefix(found, maskPrefix), "$"))
		if bracedVariable.FindString(string(plain)) != string(plain) {
			return found
		}
		return string(plain)
	})
}
