package app

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/certlet/certlet/internal/api/records"
	"github.com/certlet/certlet/internal/command"
)

const promisesHeader = "# What programs and stored objects may rely on. make generate adds lines; none that was released may go.\n"

// publicGoNames are what an outside controller needs: the names that CONTRIBUTING.md and examples/inventory show, and the
// fields and methods without which those are of no use. Any other Go name may change.
var publicGoNames = strings.Fields(`
	app.Main app.Config app.Config.Controllers
	controllers.Descriptor controllers.Descriptor.Name controllers.Descriptor.OptIn controllers.Descriptor.AddFlags
	controllers.Descriptor.Needs controllers.Descriptor.New
	controllers.Controller controllers.Controller.Loops controllers.Controller.Serve
	controllers.Instance controllers.Instance.Namespace controllers.Instance.Name
	controllers.Env controllers.Env.Client controllers.Env.Dynamic controllers.Env.Informers controllers.Env.Events
	controllers.Env.Clock controllers.Env.MayWrite
	controllers.Loop controllers.Loop.Name controllers.Loop.Sources controllers.Loop.Sync controllers.Loop.Workers
	controllers.Problemf controllers.Recorder controllers.Ref controllers.WakeAt
	informers.NewFactory informers.Factory informers.Factory.Run informers.Factory.WaitForSync
	informers.For informers.Object informers.Source
	informers.Resource informers.Resource.Group informers.Resource.Name informers.Resource.Selector
	informers.Cache informers.Cache[T].Get informers.Cache[T].Names informers.Cache[T].Keys informers.Cache[T].Index
	rbac.Rule rbac.Named rbac.Grant rbac.Grant.Rules rbac.Grant.ClusterRules
`)

// TestGeneratedPromises makes a new promise show in review, and fails on a broken one.
func TestGeneratedPromises(t *testing.T) {
	now := sets.New[string]()
	root := rootCommand(t)
	for _, cmd := range append(allCommands(root), root) {
		now.Insert("command " + cmd.CommandPath())
		cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			if cmd == root || root.Flags().Lookup(flag.Name) == nil {
				now.Insert(fmt.Sprintf("flag %s --%s %s", cmd.CommandPath(), flag.Name, flag.Value.Type()))
				if flag.Shorthand != "" {
					now.Insert(fmt.Sprintf("flag %s -%s %s", cmd.CommandPath(), flag.Shorthand, flag.Name))
				}
			}
		})
	}
	for _, d := range command.Controllers() {
		now.Insert("controller " + d.Name)
	}
	exported := sets.New[string]()
	eachSource(t, func(file *ast.File) { exported.Insert(exportedBy(file)...) }, "pkg", "cmd/certlet/app")
	for line := range exported {
		if name, _, _ := strings.Cut(strings.Fields(line)[1], "("); slices.Contains(publicGoNames, name) {
			now.Insert(line)
		}
	}
	eachSource(t, func(file *ast.File) { now.Insert(encodedBy(file)...) },
		"internal/api/spec", "internal/api/objects/status.go", "internal/pki", "internal/storage",
		"internal/cli/status", "internal/issuer/rotation", "internal/trust",
		"internal/issuer/acme/account.go", "internal/issuer/acme/backoff.go", "internal/issuer/acme/records.go",
		"internal/issuer/acme/renewalinfo.go",
		"internal/issuer/acme/protocol/account.go", "internal/issuer/acme/protocol/request.go",
		"internal/api/signing", "internal/issuer/remote",
		"pkg/controllers/problem.go", "pkg/controllers/certificates", "pkg/controllers/kubeconfigs")
	matching := func(kind, path, pattern string) {
		eachFile(t, filepath.Ext(path), func(_, text string) {
			for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
				now.Insert(kind + " " + strings.TrimSpace(strings.NewReplacer("`", "", "| ", "").Replace(match[1])))
			}
		}, path)
	}
	matching("name", "internal/api/names/names.go", `(?m)^(?:const)?\s*\w+\s+= (.*".*)`)
	for _, kind := range records.All() {
		if name := kind.Name + string(kind.Prefix); name != "" {
			now.Insert(fmt.Sprintf("name %q", name))
		}
	}
	matching("metric", "docs/monitoring.md", "(?m)^\\| `(\\w+_\\w+` \\|[^|]*)\\|")
	matching("route", "internal/replica/routes.go", `"(GET /[\w/{}]+)"`)

	const path = "cmd/certlet/app/testdata/promises.txt"
	made, err := os.ReadFile(filepath.Join(repository, path))
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(strings.TrimPrefix(string(made), promisesHeader)) {
		if line = strings.TrimSpace(line); !now.Has(line) {
			t.Fatalf("this was promised, and is gone: %s", line)
		}
	}
	generated(t, path, promisesHeader+strings.Join(sets.List(now), "\n")+"\n")
}

func eachSource(t *testing.T, visit func(*ast.File), folders ...string) {
	eachFile(t, ".go", func(path, text string) {
		file, err := parser.ParseFile(token.NewFileSet(), path, text, 0)
		if err != nil {
			t.Fatal(err)
		}
		visit(file)
	}, folders...)
}

// exportedBy lists a file's part of the Go API.
func exportedBy(file *ast.File) (lines []string) {
	add := func(name string, kind ast.Expr) {
		dropParameterNames(kind)
		lines = append(lines, fmt.Sprintf("go %s.%s %s", file.Name, name, types.ExprString(kind)))
	}
	ast.FileExports(file)
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.FuncDecl:
			if node.Recv == nil {
				add(node.Name.Name+typeParameters(node.Type.TypeParams), node.Type)
			} else if receiver := strings.TrimPrefix(types.ExprString(node.Recv.List[0].Type), "*"); ast.IsExported(receiver) {
				add(receiver+"."+node.Name.Name, node.Type)
			}
			return false
		case *ast.ValueSpec:
			for _, name := range node.Names {
				add(name.Name, ast.NewIdent("value"))
			}
		case *ast.TypeSpec:
			fields, isStruct := node.Type.(*ast.StructType)
			if !isStruct {
				add(node.Name.Name, node.Type)
				break
			}
			add(node.Name.Name+typeParameters(node.TypeParams), ast.NewIdent("struct"))
			for _, field := range fields.Fields.List {
				for _, name := range field.Names {
					add(node.Name.Name+"."+name.Name, field.Type)
				}
				if field.Names == nil {
					add(node.Name.Name+" embeds", field.Type)
				}
			}
		}
		return true
	})
	return lines
}

func typeParameters(list *ast.FieldList) string {
	if list == nil {
		return ""
	}
	return strings.TrimPrefix(types.ExprString(&ast.FuncType{Params: list}), "func")
}

// dropParameterNames leaves each type as often as it had names, which are no part of the API.
func dropParameterNames(kind ast.Expr) {
	ast.Inspect(kind, func(node ast.Node) bool {
		if function, ok := node.(*ast.FuncType); ok {
			var unnamed []*ast.Field
			for _, field := range function.Params.List {
				unnamed = append(unnamed, slices.Repeat([]*ast.Field{{Type: field.Type}}, max(len(field.Names), 1))...)
			}
			function.Params.List = unnamed
		}
		return true
	})
}

// formerNames are those under which renamed types, and fields that have moved, were promised.
var formerNames = map[string]string{"RenewalInfo": "Advice", "OrderRequest": "Request", "Order.key": "order.key"}

// encodedBy lists the fields that a file's types have in JSON or YAML.
func encodedBy(file *ast.File) (lines []string) {
	var owner string
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.FuncDecl:
			return false
		case *ast.TypeSpec:
			owner = cmp.Or(formerNames[node.Name.Name], node.Name.Name)
		case *ast.Field:
			if node.Tag != nil {
				name, _, _ := strings.Cut(reflect.StructTag(strings.Trim(node.Tag.Value, "`")).Get("json"), ",")
				field := owner + "." + name
				lines = append(lines, "field "+cmp.Or(formerNames[field], field))
			}
		}
		return true
	})
	return lines
}
