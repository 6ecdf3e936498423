package bench

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/certlet/certlet/test/programs"
)

// figure is one row of the results. Less is better, and 0 is "not measured" but for certlet.
type figure struct {
	what, unit           string
	certlet, floor, peer float64
	limit                float64
}

// check fails on a miss, and on a figure with a target that was not measured.
func (f figure) check() error {
	if f.limit > 0 && (f.certlet > f.limit || f.certlet <= 0) {
		return fmt.Errorf("missed the target: %s", f.what)
	}
	return nil
}

func TestAMissedTargetFails(t *testing.T) {
	for f, missed := range map[figure]bool{{certlet: 3, limit: 3}: false, {certlet: 3.01, limit: 3}: true,
		{limit: 3}: true, {certlet: 9}: false} {
		if (f.check() != nil) != missed {
			t.Errorf("%+v: missed should be %t", f, missed)
		}
	}
}

var figures []figure

func record(b *testing.B, more ...figure) {
	// Go's own figure would include the set-up.
	b.ReportMetric(0, "ns/op")
	figures = append(figures, more...)
}

func number(value float64) string {
	if value >= 100 {
		return fmt.Sprintf("%.0f", value)
	}
	return fmt.Sprintf("%.3g", value)
}

// summarize prints the table for docs/performance.md, and draws its chart in bin.
func summarize() (missed error) {
	if len(figures) == 0 {
		return nil
	}
	optional := func(value float64) string {
		if value == 0 {
			return ""
		}
		return number(value)
	}
	fmt.Print("\n| Workload | Unit | certlet | Floor | Peer | Target |\n|---|---|--:|--:|--:|--:|\n")
	for _, f := range figures {
		target := optional(f.limit)
		if err := f.check(); err != nil {
			target, missed = target+", **missed**", errors.Join(missed, err)
		}
		fmt.Printf("| %s | %s | %s | %s | %s | %s |\n", f.what, f.unit, number(f.certlet), optional(f.floor), optional(f.peer), target)
	}
	root, err := programs.Root()
	if err != nil {
		return err
	}
	return errors.Join(missed, os.WriteFile(filepath.Join(root, "bin", "performance.svg"), []byte(chart()), 0o644))
}

// chart draws each figure that has something to be compared with, to a scale of its own.
func chart() string {
	const left, width, row = 110, 480, 20
	var body strings.Builder
	y := 0
	for _, f := range figures {
		if f.peer+f.floor == 0 {
			continue
		}
		y += row + 8
		fmt.Fprintf(&body, `<text x="10" y="%d" font-weight="bold">%s</text>`+"\n", y, strings.ReplaceAll(f.what, "`", ""))
		for _, bar := range []struct {
			label, colour string
			value         float64
		}{{"certlet", "#1f6feb", f.certlet}, {"floor", "#c9d1d9", f.floor}, {"peer", "#6e7781", f.peer}} {
			if length := width * bar.value / max(f.certlet, f.floor, f.peer); length > 0 {
				y += row
				fmt.Fprintf(&body,
					`<text x="10" y="%d">%s</text><rect x="%d" y="%d" width="%.0f" height="14" fill="%s"/>`+
						`<text x="%.0f" y="%[1]d">%[8]s %[9]s</text>`+"\n",
					y, bar.label, left, y-12, length, bar.colour, left+length+6, number(bar.value), f.unit)
			}
		}
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="690" height="%d" font-family="sans-serif" font-size="13">`+"\n"+
		`<rect width="100%%" height="100%%" fill="white"/>`+"\n%s</svg>\n", y+row, &body)
}
