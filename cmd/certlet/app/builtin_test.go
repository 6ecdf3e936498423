package app

import (
	"testing"

	"github.com/spf13/pflag"

	"github.com/certlet/certlet/pkg/controllers"
	"github.com/certlet/certlet/pkg/rbac"
)

func TestAnOutsideControllerKeepsItsNameAndFlags(t *testing.T) {
	for _, later := range newOptions(nil).later {
		var domain string
		outside := controllers.Descriptor{
			Name: later, AddFlags: func(flags *pflag.FlagSet) {
				flags.StringVar(&domain, "trust-domain", "", "")
				flags.Int("schedule", 0, "")
			},
			Needs: func(controllers.Instance) (rbac.Grant, error) { return rbac.Grant{}, nil },
		}
		o := newOptions([]controllers.Descriptor{outside})
		o.namespace = "team"
		if err := o.flags.Parse([]string{"--controllers=" + later, "--trust-domain=mine", "--schedule=3"}); err != nil {
			t.Fatal(err)
		}
		p, err := o.plan()
		if err != nil {
			t.Fatalf("%s: %v", later, err)
		}
		if o.prepareSigning(p, nil); domain != "mine" || len(p.grants) != 1 || len(p.grants[0].Rules) > 0 || p.TrustDomain != "" {
			t.Errorf("%s: the flag is %q, and the plan %+v", later, domain, p)
		}
	}
}
