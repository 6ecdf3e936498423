// Package manual reads the code blocks of the manual's pages. Its tests run the commands that the pages show, and compare
// what they print with the page. CONTRIBUTING.md, "The manual", says how to write such a page.
package manual

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/certlet/certlet/test/programs"
)

// Console is the language of a block that shows commands, each followed by what it prints.
const Console = "console"

const prompt = "$ "

var (
	openingFence = regexp.MustCompile("^( *)```(\\w*)$")
	headingLine  = regexp.MustCompile(`^(#+) (.+)$`)
	notRunLine   = regexp.MustCompile(`^ *<!-- Not run: .+ -->$`)
	fileNameLine = regexp.MustCompile(`^# ([\w./-]+\.\w+)\n`)
	hereDocument = regexp.MustCompile(`(?:^|[^<])<<-? *['"]?(\w+)`)
	exitComment  = regexp.MustCompile(`# exits with (\d+)`)
)

// Page is a Markdown file.
type Page struct {
	// Path is relative to the root of the repository.
	Path     string
	Headings []string
	Blocks   []Block

	lines []string
}

// Block is a fenced block of code.
type Block struct {
	Language string
	// Text is the content, less the indentation of the fence.
	Text string
	// Line is the number of the opening fence's line.
	Line int
	// Section is the second-level heading above the block.
	Section string
	// NotRun is set by the comment <!-- Not run: REASON --> on the line before the fence.
	NotRun bool
	// Commands are those of a console block.
	Commands []*Command
}

// Command is a command in a console block.
type Command struct {
	// Text has no prompt. It includes continuation lines and here-documents.
	Text string
	// Line is the number of the prompt's line.
	Line int
	// Status is the exit status that a comment "# exits with N" announces, or else 0.
	Status int
	// Output is what the page says that the command prints. Page.String includes changes to it.
	Output []string

	indent string
	// The output was read from Page.lines[from:to].
	from, to int
}

// Read reads a page, whose path is relative to the root of the repository.
func Read(path string) (*Page, error) {
	root, err := programs.Root()
	if err != nil {
		return nil, err
	}
	text, err := os.ReadFile(filepath.Join(root, path))
	if err != nil {
		return nil, err
	}
	return Parse(path, string(text))
}

// Parse reads a page from its text.
func Parse(path, text string) (*Page, error) {
	page := &Page{Path: path, lines: strings.Split(strings.ReplaceAll(text, "\r\n", "\n"), "\n")}
	var section string
	for i := 0; i < len(page.lines); i++ {
		if heading := headingLine.FindStringSubmatch(page.lines[i]); heading != nil {
			page.Headings = append(page.Headings, heading[2])
			if heading[1] == "##" {
				section = heading[2]
			}
		}
		fence := openingFence.FindStringSubmatch(strings.TrimRight(page.lines[i], " "))
		if fence == nil {
			continue
		}

		block, length, err := page.parseBlock(i, fence[1], fence[2])
		if err != nil {
			return nil, err
		}
		block.Section = section
		page.Blocks = append(page.Blocks, block)
		i += length + 1
	}
	return page, nil
}

// parseBlock reads the block whose fence has this index in lines. It also returns how many lines are between the fences.
func (p *Page) parseBlock(fence int, indent, language string) (Block, int, error) {
	block := Block{Language: language, Line: fence + 1, NotRun: fence > 0 && notRunLine.MatchString(p.lines[fence-1])}
	first := fence + 1
	length := slices.IndexFunc(p.lines[first:], func(line string) bool { return strings.TrimSpace(line) == "```" })
	if length < 0 {
		return block, 0, fmt.Errorf("%s:%d: the block has no closing fence", p.Path, block.Line)
	}

	var body []string
	for _, line := range p.lines[first : first+length] {
		body = append(body, strings.TrimPrefix(line, indent))
	}
	block.Text = strings.Join(body, "\n") + "\n"
	if language != Console {
		return block, length, nil
	}

	for i := 0; i < len(body); {
		command, err := parseCommand(body[i:], first+i)
		if err != nil {
			return block, 0, fmt.Errorf("%s:%d: %w", p.Path, first+i+1, err)
		}
		command.indent = indent
		block.Commands = append(block.Commands, command)
		i = command.to - first
	}
	return block, length, nil
}

// parseCommand reads the first command of lines, which begin at this index of the page.
func parseCommand(lines []string, index int) (*Command, error) {
	if !strings.HasPrefix(lines[0], prompt) {
		return nil, fmt.Errorf("a console block must begin with %q and a command", prompt)
	}
	length, err := commandLength(lines)
	if err != nil {
		return nil, err
	}
	output := lines[length:]
	if next := slices.IndexFunc(output, func(line string) bool { return strings.HasPrefix(line, prompt) }); next >= 0 {
		output = output[:next]
	}

	command := &Command{
		Text: strings.TrimPrefix(strings.Join(lines[:length], "\n"), prompt), Line: index + 1, Output: output,
		from: index + length, to: index + length + len(output),
	}
	if comment := exitComment.FindStringSubmatch(command.Text); comment != nil {
		command.Status, err = strconv.Atoi(comment[1])
	}
	return command, err
}

// commandLength says how many of lines a shell would read as the first command.
func commandLength(lines []string) (int, error) {
	var code string
	for i, line := range lines {
		code += line + "\n"
		unquoted, open := outsideQuotes(code)
		unquoted = strings.TrimSpace(unquoted)
		if open || strings.HasSuffix(line, `\`) || strings.HasSuffix(unquoted, "|") || strings.HasSuffix(unquoted, "&&") {
			continue
		}
		document := hereDocument.FindStringSubmatch(code)
		if document == nil || !hereDocument.MatchString(unquoted) {
			return i + 1, nil
		}
		end := slices.Index(lines, document[1])
		if end < 0 {
			return 0, fmt.Errorf("the here-document has no line %s", document[1])
		}
		return end + 1, nil
	}
	return 0, fmt.Errorf("the command does not end: %s", lines[0])
}

// quotedOrComment matches what a shell does not search for operators.
var quotedOrComment = regexp.MustCompile(`\\.|'[^']*'|"(?:\\(?s:.)|[^"\\])*"|\s#.*`)

// outsideQuotes returns shell code without its strings and comments, and whether a string is left open.
func outsideQuotes(code string) (unquoted string, open bool) {
	unquoted = quotedOrComment.ReplaceAllStringFunc(code, func(match string) string {
		if strings.HasPrefix(strings.TrimSpace(match), "#") {
			return ""
		}
		return "_"
	})
	return unquoted, strings.ContainsAny(unquoted, `'"`)
}

// FileName returns the name in a first line such as "# web.yaml", or "" if the block does not show a file.
func (b Block) FileName() string {
	if match := fileNameLine.FindStringSubmatch(b.Text); match != nil {
		return match[1]
	}
	return ""
}

// Code is the block's text. Of a console block it is only the commands, as a script.
func (b Block) Code() string {
	if b.Language != Console {
		return b.Text
	}
	var script strings.Builder
	for _, command := range b.Commands {
		script.WriteString(command.Text + "\n")
	}
	return script.String()
}

// Commands returns those of all the console blocks that are run.
func (p *Page) Commands() (commands []*Command) {
	for _, block := range p.Blocks {
		if !block.NotRun {
			commands = append(commands, block.Commands...)
		}
	}
	return commands
}

// String returns the page's text, with each command's present Output.
func (p *Page) String() string {
	lines := slices.Clone(p.lines)
	for _, command := range slices.Backward(p.Commands()) {
		var output []string
		for _, line := range command.Output {
			output = append(output, strings.TrimRight(command.indent+line, " \t"))
		}
		lines = slices.Replace(lines, command.from, command.to, output...)
	}
	return strings.Join(lines, "\n")
}
