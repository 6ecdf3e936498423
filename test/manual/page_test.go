package manual

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/certlet/certlet/test/rig"
)

func console(body string) string { return "```console\n" + body + "\n```\n" }

func TestCommandsEndWhereAShellWouldEndThem(t *testing.T) {
	for body, want := range map[string][]*Command{
		"$ a\none\n\ntwo\n$ b":                     {{Text: "a", Output: []string{"one", "", "two"}}, {Text: "b"}},
		"$ a \\\n  --flag\nout":                    {{Text: "a \\\n  --flag", Output: []string{"out"}}},
		"$ a |\n  b &&\n  c\nout":                  {{Text: "a |\n  b &&\n  c", Output: []string{"out"}}},
		"$ a | 'b'\nout":                           {{Text: "a | 'b'", Output: []string{"out"}}},
		"$ a x='\n- \"b\"'\nit's done":             {{Text: "a x='\n- \"b\"'", Output: []string{"it's done"}}},
		"$ a <<'END' | b\nit's\n$ no\nEND\nout":    {{Text: "a <<'END' | b\nit's\n$ no\nEND", Output: []string{"out"}}},
		"$ a '<<END' <<<b\nout":                    {{Text: "a '<<END' <<<b", Output: []string{"out"}}},
		"$ a   # exits with 2, as it's wrong\nout": {{Text: "a   # exits with 2, as it's wrong", Status: 2, Output: []string{"out"}}},
	} {
		page, err := Parse("a.md", console(body))
		rig.Check(t, err)
		onlyContent := cmp.Options{cmpopts.IgnoreUnexported(Command{}), cmpopts.IgnoreFields(Command{}, "Line"), cmpopts.EquateEmpty()}
		if diff := cmp.Diff(want, page.Commands(), onlyContent); diff != "" {
			t.Errorf("%q:\n%s", body, diff)
		}
	}
}

func TestAMalformedBlockIsRefusedWithItsLine(t *testing.T) {
	for text, want := range map[string]string{
		console("certlet status"):  "a.md:2: a console block must begin with",
		console("$ a\n$ b 'open"):  "a.md:3: the command does not end",
		console("$ a <<END\ntext"): "a.md:2: the here-document has no line END",
		"# A\n\n```console\n$ a\n": "a.md:3: the block has no closing fence",
	} {
		if _, err := Parse("a.md", text); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestNewOutputChangesNothingElse(t *testing.T) {
	const format = "1. Step\n\n   ```console\n   $ a\n%s   $ b\n%s   ```\n\n" +
		"<!-- Not run: it takes a registry -->\n```console\n$ c\nkept\n```\n"
	page, err := Parse("a.md", fmt.Sprintf(format, "   old\n   older\n", ""))
	rig.Check(t, err)
	for _, command := range page.Commands() {
		command.Output = []string{"from " + command.Text}
	}
	if diff := cmp.Diff(fmt.Sprintf(format, "   from a\n", "   from b\n"), page.String()); diff != "" {
		t.Error(diff)
	}
}
