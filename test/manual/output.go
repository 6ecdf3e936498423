package manual

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Elision is a line of a page that stands for any number of lines of output.
const Elision = "..."

// Result is what a command did.
type Result struct {
	Stdout, Stderr string
	Status         int
}

// remark matches a line on stderr that a page must show. Other lines there report progress, which depends on timing.
var remark = regexp.MustCompile(`(?i)^(error|warning)\b|\bnote:`)

// Lines returns what a page must show: stdout, and then the notes, warnings and errors on stderr.
func (r Result) Lines() []string {
	shown, _ := r.splitStderr()
	return append(splitLines(r.Stdout), shown...)
}

func (r Result) splitStderr() (shown, optional []string) {
	lines := splitLines(r.Stderr)
	for i, line := range lines {
		causeOfFailure := r.Status != 0 && i == len(lines)-1
		if causeOfFailure || remark.MatchString(line) {
			shown = append(shown, line)
		} else {
			optional = append(optional, line)
		}
	}
	return shown, optional
}

// Matches reports whether a page's lines are true of the result, apart from what varies between runs.
func (r Result) Matches(page []string) bool {
	_, optional := r.splitStderr()
	page = slices.DeleteFunc(slices.Clone(page), func(line string) bool {
		return slices.ContainsFunc(optional, func(printed string) bool { return sameLine(line, printed) })
	})
	return sameLines(withoutBlanks(page), withoutBlanks(r.Lines()))
}

func splitLines(text string) []string {
	text = strings.TrimRight(text, "\n")
	if text == "" {
		return nil
	}
	return strings.Split(text, "\n")
}

func withoutBlanks(lines []string) []string {
	return slices.DeleteFunc(lines, func(line string) bool { return strings.TrimSpace(line) == "" })
}

func sameLines(page, printed []string) bool {
	switch {
	case len(page) == 0:
		return len(printed) == 0
	case strings.TrimSpace(page[0]) == Elision:
		return sameLines(page[1:], printed) || len(printed) > 0 && sameLines(page, printed[1:])
	}
	return len(printed) > 0 && sameLine(page[0], printed[0]) && sameLines(page[1:], printed[1:])
}

// varying lists what differs from run to run, and what each is replaced with before lines are compared.
var varying = []struct {
	pattern *regexp.Regexp
	with    string
}{
	{regexp.MustCompile(`\b\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d)?)?`), "<date>"},
	// OpenSSL and Helm write a date in this way.
	{regexp.MustCompile(`\b([A-Z][a-z]{2} ){1,2} ?\d+ \d\d:\d\d:\d\d \d{4}\b`), "<date>"},
	// Some versions of OpenSSL put spaces into a subject, and some of kubectl name the namespace of what they delete.
	{regexp.MustCompile(`\b([A-Z]{1,2}) = `), "$1="},
	{regexp.MustCompile(`" deleted from \S+ namespace$`), `" deleted`},
	// The name of a root that certlet makes ends in random letters.
	{regexp.MustCompile(`(\bCN=\S+) [A-Z2-7]{8}\b`), "$1 <random>"},
	{regexp.MustCompile(`\b[0-9A-Fa-f]{2}(:[0-9A-Fa-f]{2}){7,}\b`), "<hex>"},
	{regexp.MustCompile(`\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b`), "<uid>"},
	{regexp.MustCompile(`\b([0-9a-f]{8,}|[0-9A-F]{8,})\b`), "<hex>"},
	{regexp.MustCompile(`(Pebble \w+ CA) [0-9a-f]{6}\b`), "$1"},
	{regexp.MustCompile(`\b127\.0\.0\.1:\d{5}\b`), "<local server>"},
	{regexp.MustCompile(`\b10\.96\.\d+\.\d+\b`), "<cluster IP>"},
	// Columns are as wide as their widest cell. Indentation has a meaning, and stays.
	{regexp.MustCompile(`(\S)\s+`), "$1 "},
}

var (
	age     = regexp.MustCompile(`\b(\d+[ydhms])+\b`)
	agePart = regexp.MustCompile(`(\d+)([ydhms])`)
	units   = map[string]time.Duration{"y": 365 * 24 * time.Hour, "d": 24 * time.Hour, "h": time.Hour, "m": time.Minute, "s": time.Second}
)

func sameLine(page, printed string) bool {
	pageText, pageAges := steady(page)
	printedText, printedAges := steady(printed)
	return pageText == printedText && slices.EqualFunc(pageAges, printedAges, near)
}

// steady returns the text of a line that is the same in every run, and the ages that it took out.
func steady(line string) (text string, ages []time.Duration) {
	for _, v := range varying {
		line = v.pattern.ReplaceAllString(line, v.with)
	}
	for _, match := range age.FindAllString(line, -1) {
		var sum time.Duration
		for _, part := range agePart.FindAllStringSubmatch(match, -1) {
			// The pattern has matched only digits.
			count, _ := strconv.Atoi(part[1])
			sum += time.Duration(count) * units[part[2]]
		}
		ages = append(ages, sum)
	}
	return strings.TrimRight(age.ReplaceAllString(line, "<age>"), " "), ages
}

// near allows for a slow machine, for rounding, and for the jitter of renewal times. It still tells 30 days from 90.
func near(a, b time.Duration) bool { return (a - b).Abs() <= max(5*time.Minute, max(a, b)/5) }
