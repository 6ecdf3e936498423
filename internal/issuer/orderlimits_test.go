package issuer

import (
	"context"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/daemon/quota"
	"github.com/certlet/certlet/internal/dates"
)

func TestWhichOrdersCountAgainstATenant(t *testing.T) {
	now := time.Now()
	for name, test := range map[string]struct {
		age           time.Duration
		chain, tenant string
		next          string
		allowed       bool
	}{
		"pending ones":        {time.Minute, "[]", "shop", "shop/new", false},
		"one of those, again": {time.Minute, "[]", "shop", "shop/0", true},
		"finished ones":       {time.Minute, `["PEM"]`, "shop", "shop/new", true},
		"old ones":            {countedFor + time.Minute, "[]", "shop", "shop/new", true},
		"another tenant's":    {time.Minute, "[]", "bank", "shop/new", true},
	} {
		orders := map[string][]*corev1.Secret{}
		for i := range maxPendingOrders {
			certificate := fmt.Sprint(test.tenant, "/", i)
			orders[test.tenant] = append(orders[test.tenant], &corev1.Secret{
				ObjectMeta: metav1.ObjectMeta{
					Name: OrderName(certificate), Annotations: map[string]string{names.OrderedAtAnnotation: dates.Format(now.Add(-test.age))},
				},
				Data: map[string][]byte{names.StateKey: fmt.Appendf(nil, `{"certificate": %q, "chain": %s}`, certificate, test.chain)},
			})
		}
		limits := &orderLimits{
			of:  func(_ context.Context, tenant string) []*corev1.Secret { return orders[tenant] },
			new: quota.NewRates(newOrderInterval, newOrderBurst), unseen: map[string]unseenOrder{},
		}
		if err := limits.begin(t.Context(), "shop", OrderName(test.next), now); (err == nil) != test.allowed {
			t.Errorf("%s: %v", name, err)
		}
	}
}
