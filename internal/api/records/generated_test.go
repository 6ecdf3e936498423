package records

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "Rewrite the generated files.")

const (
	manual     = "../../../docs/backup.md"
	tableStart = "<!-- make generate writes this table from internal/api/records/list.go. -->\n"
	tableEnd   = "<!-- End of the generated table. -->\n"
)

func TestGeneratedTable(t *testing.T) {
	text, err := os.ReadFile(manual)
	if err != nil {
		t.Fatal(err)
	}
	before, rest, hasStart := strings.Cut(string(text), tableStart)
	got, after, hasEnd := strings.Cut(rest, tableEnd)
	if !hasStart || !hasEnd {
		t.Fatalf("%s must have these lines around the table:\n%s%s", manual, tableStart, tableEnd)
	}

	want := "\n" + table() + "\n"
	if *update {
		if err := os.WriteFile(manual, []byte(before+tableStart+want+tableEnd+after), 0o644); err != nil {
			t.Fatal(err)
		}
		return
	}
	if got != want {
		t.Errorf("the table in %s is out of date; run make generate", manual)
	}
}

func table() string {
	text := "| Where | What is stored | Lifetime | Private key | In a backup | `purge` needs `--keys` |\n|---|---|---|---|---|---|\n"
	for _, kind := range All() {
		inBackup := kind.Backup != LeaveOut
		needsKeys := kind.Purge != PurgeAlways && !kind.InConfigMap
		text += fmt.Sprintf("| %s | %s | %s | %s | %s | %s |\n",
			place(kind), kind.Holds, kind.Lifetime, yesOrNo(kind.HoldsKey), yesOrNo(inBackup), yesOrNo(needsKeys))
	}
	return text
}

func place(kind Kind) string {
	resource := "Secret"
	if kind.InConfigMap {
		resource = "ConfigMap"
	}

	switch {
	case kind.Name != "":
		return fmt.Sprintf("The %s `%s`", resource, kind.Name)
	case kind.Prefix != "":
		return fmt.Sprintf("The %s `%s<%s>`", resource, kind.Prefix, kind.Suffix)
	}
	return kind.Where
}

func yesOrNo(yes bool) string {
	if yes {
		return "Yes"
	}
	return "No"
}
