package daemon

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/textlogger"
)

type writtenEvents struct {
	typedcorev1.EventInterface
	own       int
	summaries []string
}

func (w *writtenEvents) Create(_ context.Context, e *corev1.Event, _ metav1.CreateOptions) (*corev1.Event, error) {
	if e.InvolvedObject == (corev1.ObjectReference{APIVersion: "v1", Kind: "ServiceAccount", Namespace: "a", Name: "certlet"}) {
		w.summaries = append(w.summaries, e.Message)
	} else {
		w.own++
	}
	return e, nil
}

func TestOnlyABurstOfSuccessesIsSummarized(t *testing.T) {
	for name, c := range map[string]struct {
		count, reasons int
		gap, thenStop  time.Duration
		version        string
		warn           bool
		own            int
		summarized     []int
	}{
		"a few":                  {count: ownEvents, thenStop: time.Hour, own: ownEvents},
		"a burst":                {count: 1000, thenStop: time.Hour, own: ownEvents, summarized: []int{950}},
		"a stop during a burst":  {count: 1000, own: ownEvents, summarized: []int{950}},
		"one that lasts":         {count: 200, gap: 700 * time.Millisecond, own: 2*ownEvents + 26, summarized: []int{37, 37}},
		"many, but far apart":    {count: 200, gap: 2 * burstGap, own: 200},
		"a few of many reasons":  {count: 200, reasons: 4, own: 200},
		"failures":               {count: 200, warn: true, own: 200},
		"the end of the Warning": {count: 200, version: "7", own: 200},
	} {
		synctest.Test(t, func(t *testing.T) {
			var log strings.Builder
			ctx, stop := context.WithCancel(klog.NewContext(t.Context(), textlogger.NewLogger(textlogger.NewConfig(textlogger.Output(&log)))))
			written, stopped := new(writtenEvents), make(chan struct{})
			r := NewRecorder(written, "certlet")
			go func() { r.Run(ctx); close(stopped) }()
			record := r.Normal
			if c.warn {
				record = r.Warning
			}
			for i := range c.count {
				about := corev1.ObjectReference{Kind: "ConfigMap", Namespace: "a", Name: fmt.Sprint(i), ResourceVersion: c.version}
				record(ctx, about, fmt.Sprint("Reason", i%max(c.reasons, 1)), "done")
				time.Sleep(c.gap)
			}
			time.Sleep(c.thenStop)
			stop()
			<-stopped

			if lines := strings.Count(log.String(), "\n"); lines != c.count || written.own != c.own || len(written.summaries) != len(c.summarized) {
				t.Fatalf("%s: %d log lines, %d Events, and the summaries %q", name, lines, written.own, written.summaries)
			}
			for i, count := range c.summarized {
				if !strings.Contains(written.summaries[i], fmt.Sprintf(" %d more Reason0 Events", count)) {
					t.Errorf("%s: %q should stand for %d", name, written.summaries[i], count)
				}
			}
		})
	}
}
