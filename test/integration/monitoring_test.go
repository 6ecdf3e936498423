package integration

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/certlet/certlet/test/programs"
	"github.com/certlet/certlet/test/rig"
)

type ruleFile struct {
	Groups []ruleGroup `json:"groups"`
}

type ruleGroup struct {
	Name  string     `json:"name"`
	Rules []promRule `json:"rules"`
}

type promRule struct {
	Alert  string `json:"alert,omitempty"`
	Record string `json:"record,omitempty"`
	Expr   string `json:"expr"`
}

func checkoutFile(path string) []byte { return rig.Must(os.ReadFile(inCheckout(path))) }

func alertRules(team *rig.Team) (rules []promRule) {
	var file ruleFile
	team.Check(yaml.Unmarshal(checkoutFile("manifests/alerts.yaml"), &file))
	for _, group := range file.Groups {
		rules = append(rules, group.Rules...)
	}
	return rules
}

// dashboardRules returns the dashboard's queries as recording rules, which promtool can read.
func dashboardRules(team *rig.Team) (rules []promRule) {
	var dashboard struct {
		Panels     []struct{ Targets []struct{ Expr string } }
		Templating struct {
			List []struct{ Type, Query string }
		}
	}
	team.Check(json.Unmarshal(checkoutFile("manifests/dashboard.json"), &dashboard))
	add := func(expr string) {
		rules = append(rules, promRule{Record: fmt.Sprint("query", len(rules)), Expr: strings.ReplaceAll(expr, "$__rate_interval", "5m")})
	}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			add(target.Expr)
		}
	}
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			add(regexp.MustCompile(`^label_values\((.*), \w+\)$`).ReplaceAllString(variable.Query, "$1"))
		}
	}
	return rules
}

// metricsIn returns the words of a query that remain without its labels, ranges, functions and operators.
func metricsIn(query string) []string {
	syntax := regexp.MustCompile(`\{[^}]*\}|\[[^\]]*\]|\w+ by \([^)]*\)|\w+\(|\b(and|or|unless|bool)\b`)
	return regexp.MustCompile(`\b[a-zA-Z_]\w*`).FindAllString(syntax.ReplaceAllString(query, " "), -1)
}

// labelsServed returns the sorted labels of each series name on a /metrics page.
func labelsServed(page string) map[string][]string {
	served := map[string][]string{}
	label := regexp.MustCompile(`(\w+)="[^"]*"`)
	for _, sample := range regexp.MustCompile(`(?m)^(\w+)(.*)`).FindAllStringSubmatch(page, -1) {
		var labels []string
		for _, pair := range label.FindAllStringSubmatch(sample[2], -1) {
			labels = append(labels, pair[1])
		}
		slices.Sort(labels)
		served[sample[1]] = labels
	}
	return served
}

func labelsDocumented() map[string][]string {
	documented := map[string][]string{}
	for _, row := range regexp.MustCompile(
		"(?m)^\\| `(\\w+)` \\|([^|]*)\\|").FindAllStringSubmatch(string(checkoutFile("docs/monitoring.md")), -1) {
		documented[row[1]] = regexp.MustCompile(`\w+`).FindAllString(row[2], -1)
	}
	return documented
}

func TestAlertRules(t *testing.T) {
	team := rig.Parallel(t)
	team.Exec(programs.Promtool, "test", "rules", inCheckout("manifests/alerts_test.yaml"))
	for _, rule := range alertRules(team) {
		team.Contains(string(checkoutFile("manifests/alerts_test.yaml")), "- alertname: "+rule.Alert+"\n")
		team.Contains(string(checkoutFile("docs/monitoring.md")), "| "+rule.Alert+" |")
	}
}

func TestDashboardQueriesParse(t *testing.T) {
	team := rig.Parallel(t)
	file := ruleFile{Groups: []ruleGroup{{Name: "dashboard", Rules: dashboardRules(team)}}}
	team.Contains(team.Exec(programs.Promtool, "check", "rules", team.File("rules.yaml", rig.Must(yaml.Marshal(file)))), "SUCCESS")
}

// It runs alone, since its approver sees every test's kubelet requests.
func TestEveryMetricThatIsNamedIsServed(t *testing.T) {
	team := rig.New(t)
	internet, _ := prepareACME(team)
	service := team.SignerService()
	certlet := team.InstallAsClusterAdmin(append(internet.Flags, service.Flag,
		"--controllers=*,csrapprover,expiries,identities", "--csr-ip-ranges=192.0.2.77/32")...)
	leader := certlet.Start()
	issue(team, "web")
	crlBundle(team, "certlet-ca")
	internet.Issuer("public", ownIngress)
	team.Ready("public.issuer")
	team.Put("away.issuer", "vault: {server: 'https://127.0.0.1:1', path: pki/sign/web, auth: {tokenSecretRef: {name: none, key: token}}}")
	team.Fails("revoke", "--issuer=away", "--timeout=2s", "--file", team.File("web.pem", issue(team, "spare").Secret.Data["tls.crt"]))
	awaitSigned(team, newNode(team, "metered", "192.0.2.77").ask("192.0.2.77"))
	refusedFor(team, "TokenMissing", func() error { _, err := askIdentity(team, service.Caller(""), nil); return err })
	pod := service.Caller(podToken(team, service, "shop", "10.0.0.7"))
	identity(team, pod)
	reportStale(team, pod, "evicts no pod that nothing would replace")

	documented := labelsDocumented()
	team.Eventually(func() error {
		page, err := leader.Get("/metrics")
		served, wrong := labelsServed(page), []error{err}
		for _, rule := range append(alertRules(team), dashboardRules(team)...) {
			names := metricsIn(rule.Expr)
			// Prometheus itself makes up.
			if len(names) == 0 || slices.ContainsFunc(names, func(name string) bool { _, ok := served[name]; return !ok && name != "up" }) {
				wrong = append(wrong, fmt.Errorf("not all of %q are served, for %s", names, rule.Expr))
			}
		}
		for name, want := range documented {
			got, ok := served[name]
			if !ok {
				got, ok = served[name+"_count"]
			}
			if !ok || !slices.Equal(got, want) {
				wrong = append(wrong, fmt.Errorf("the manual has %s%v; served: %t, with %v", name, want, ok, got))
			}
		}
		for name := range served {
			if _, ok := documented[name]; !ok && strings.HasPrefix(name, "certlet_") {
				wrong = append(wrong, fmt.Errorf("the manual lacks %s", name))
			}
		}
		return errors.Join(wrong...)
	})

	// The alerts rest on what a standby exports.
	standby := certlet.Start()
	team.Eventually(func() error {
		page, err := standby.Get("/metrics")
		return errors.Join(err, rig.Holds(page, `certlet_object_ready{kind="Certificate",name="web"} 1`,
			`certlet_object_expiry_timestamp_seconds{kind="Certificate",name="web"}`, `leader_election_master_status{name="certlet"} 0`))
	})
}
