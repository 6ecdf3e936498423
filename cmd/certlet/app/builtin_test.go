package app

import (
	"testing"

	"github.com/spf13/pflag"

	"github.com/certlet/certlet/pkg/controllers"
	"github.com/certlet/certlet/pkg/rbac"
)

func TestAnOutsideControllerKeepsItsNameAndFlags(t *testing.T) {
	for _, name := range newOptions(nil).builtin {
		var domain string
		outside := controllers.Descriptor{
			Name: name, AddFlags: func(flags *pflag.FlagSet) {
				flags.StringVar(&domain, "trust-domain", "", "")
				flags.Int("schedule", 0, "")
				flags.Int("issuer-service-accounts", 0, "")
				flags.Int("issuer-ambient-send-to", 0, "")
			},
			Needs: func(controllers.Instance) (rbac.Grant, error) { return rbac.Grant{}, nil },
		}
		o := newOptions([]controllers.Descriptor{outside})
		o.namespace = "team"
		if err := o.flags.Parse([]string{"--controllers=" + name, "--trust-domain=mine", "--schedule=3"}); err != nil {
			t.Fatal(err)
		}
		p, err := o.plan()
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if o.prepareSigning(p, nil); domain != "mine" || len(p.grants) != 1 || len(p.grants[0].Rules) > 0 || p.TrustDomain != "" {
			t.Errorf("%s: the flag is %q, and the plan %+v", name, domain, p)
		}
	}
}
