package compat

import (
	"cmp"
	"go/ast"
	"go/constant"
	"go/types"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/berth/berth/fault"
)

// What a command prints under --json is read from the types that its code
// passes to app.print, so that fields which no sample run fills are covered.

const unknownOutput = "has no type that can be read"

type outputs struct {
	source
	facts
	functions map[types.Object]*ast.FuncDecl
}

func describeOutputs(s source) facts {
	o := outputs{s, facts{}, map[types.Object]*ast.FuncDecl{}}
	for _, file := range s.files {
		for _, decl := range file.Decls {
			if function, ok := decl.(*ast.FuncDecl); ok {
				o.functions[s.info.Defs[function.Name]] = function
			}
		}
	}
	for _, function := range o.functions {
		path := "berth "
		for call := range callsOf(function, "parent") {
			path += o.nameIn(call.Args[0]) + " "
		}
		for call := range callsOf(function, "command", "clientCommand", "workspaceCommand") {
			if name := cmp.Or(o.nameIn(call.Args[0]), o.nameIn(function)); name != "" {
				o.follow(path+name, call.Args[1], map[types.Object]bool{})
			}
		}
	}
	return o.facts
}

func callsOf(within ast.Node, names ...string) func(func(*ast.CallExpr) bool) {
	return func(yield func(*ast.CallExpr) bool) {
		for node := range ast.Preorder(within) {
			call, ok := node.(*ast.CallExpr)
			if ok && slices.Contains(names, strings.TrimPrefix(types.ExprString(call.Fun), "a.")) && !yield(call) {
				return
			}
		}
	}
}

// nameIn returns the first word of the first Use in some code.
func (o outputs) nameIn(code ast.Node) string {
	for node := range ast.Preorder(code) {
		if pair, ok := node.(*ast.KeyValueExpr); ok && types.ExprString(pair.Key) == "Use" &&
			o.info.Types[pair.Value].Value != nil {
			return strings.Fields(constant.StringVal(o.info.Types[pair.Value].Value))[0]
		}
	}
	return ""
}

// follow describes what some code prints, with all the functions that it uses.
func (o outputs) follow(command string, code ast.Node, seen map[types.Object]bool) {
	printers := []string{"print", "printf", "printJSON"}
	for call := range callsOf(code, printers...) {
		o.describeValue(command+" $", call.Args[0])
	}
	for node := range ast.Preorder(code) {
		if name, ok := node.(*ast.Ident); ok && !slices.Contains(printers, name.Name) {
			if used := o.info.Uses[name]; o.functions[used] != nil && !seen[used] {
				seen[used] = true
				o.follow(command, o.functions[used], seen)
			}
		}
	}
}

func (o outputs) describeValue(subject string, value ast.Expr) {
	t := o.info.TypeOf(value)
	literal, _ := value.(*ast.CompositeLit)
	if _, isMap := t.(*types.Map); isMap && literal != nil {
		o.add(subject, "object")
		for _, element := range literal.Elts {
			pair := element.(*ast.KeyValueExpr)
			describeJSON(o.facts, subject+"."+constant.StringVal(o.info.Types[pair.Key].Value),
				o.info.TypeOf(pair.Value), nil)
		}
	} else if _, isStruct := pointee(t).Underlying().(*types.Struct); isStruct {
		describeJSON(o.facts, subject, t, nil)
	} else {
		o.add(subject, unknownOutput)
	}
}

// describeJSON describes what encoding/json makes of a type. Within lists the
// types that it is part of.
func describeJSON(f facts, subject string, t types.Type, within []types.Type) {
	t = pointee(t)
	switch under := t.Underlying().(type) {
	case *types.Basic:
		f.add(subject, "%s",
			map[types.BasicInfo]string{
				types.IsBoolean: "boolean", types.IsString: "string", types.IsInteger: "integer",
				types.IsFloat: "number",
			}[under.Info()&^types.IsUnsigned])
	case *types.Slice:
		if types.Identical(under.Elem(), types.Typ[types.Byte]) {
			f.add(subject, "%s", cmp.Or(map[string]string{"[]byte": "base64"}[t.String()], "JSON"))
			return
		}
		f.add(subject, "array")
		describeJSON(f, subject+"[]", under.Elem(), within)
	case *types.Map:
		f.add(subject, "object")
		describeJSON(f, subject+".*", under.Elem(), within)
	case *types.Struct:
		if t.String() == "time.Time" {
			f.add(subject, "time")
		} else if f.add(subject, "object"); !slices.Contains(within, t) {
			describeJSONFields(f, subject, under, append(within, t))
		}
	default:
		f.add(subject, "JSON")
	}
}

func describeJSONFields(f facts, subject string, s *types.Struct, within []types.Type) {
	for i := range s.NumFields() {
		field := s.Field(i)
		name, options, _ := strings.Cut(reflect.StructTag(s.Tag(i)).Get("json"), ",")
		if inner, ok := pointee(field.Type()).Underlying().(*types.Struct); ok && field.Embedded() && name == "" {
			describeJSONFields(f, subject, inner, within)
		} else if field.Exported() && name != "-" {
			of := subject + "." + cmp.Or(name, field.Name())
			describeJSON(f, of, field.Type(), within)
			if strings.Contains(options, "omit") {
				f.add(of, "requires its reader to do without it")
			}
			if pointee(field.Type()) != field.Type() && !strings.Contains(options, "omit") {
				f.add(of, "requires its reader to take null")
			}
		}
	}
}

// checkEveryOutputIsKnown keeps a command from escaping the snapshot unnoticed.
func checkEveryOutputIsKnown(t *testing.T, f facts, cmd *cobra.Command) {
	subject := cmd.CommandPath() + " $: "
	if printsJSON := !cmd.HasSubCommands() && cmd.Annotations["passthrough"] == ""; f[subject+unknownOutput] ||
		printsJSON && !f[subject+"object"] {
		t.Errorf("the JSON of %s cannot be read from its code: pass app.print a struct or a map literal",
			cmd.CommandPath())
	}
	for _, sub := range cmd.Commands() {
		checkEveryOutputIsKnown(t, f, sub)
	}
}

func describeFailure(t *testing.T, f facts, m module) {
	describeJSON(f, "failure $",
		m.load(t, modulePath+"/internal/protocol/httpwire").Scope().Lookup("Failure").Type(), nil)
	scope := m.load(t, modulePath+"/fault").Scope()
	for _, name := range scope.Names() {
		if c, ok := scope.Lookup(name).(*types.Const); ok && c.Type() == scope.Lookup("Code").Type() {
			code := fault.Code(constant.StringVal(c.Val()))
			f.add("failure "+string(code), "exit code %d, HTTP status %d", code.ExitCode(), code.HTTPStatus())
		}
	}
}

func TestEachKindOfBreakInAJSONOutputIsCaught(t *testing.T) {
	const sample = `package cli
type app struct{}
type Command struct{ Use string }
func (a *app) command(*Command, func()) {}
func (a *app) print(any) {}
type repo struct { Head string "json:\"head\"" }
type workspace struct { repo; Size int "json:\"size\""; Repos []repo "json:\"repos,omitempty\"";
	Fork *workspace "json:\"fork,omitempty\"" }
func (a *app) show() { a.command(&Command{Use: "show [NAME]"}, func() { a.describe() }) }
func (a *app) describe() { a.print(workspace{}) }
func (a *app) path() { a.command(&Command{Use: "path"}, func() { a.print(map[string]string{"path": ""}) }) }
`
	judge(t, sample, func(text string) facts { return describeOutputs(check(t, nil, text)) }, []edit{
		{"rename a nested field", `\"head\"`, `\"commit\"`, true},
		{"hide a field", `\"size\"`, `\"-\"`, true},
		{"change a type", "Size int", "Size string", true},
		{"leave a field out at times", `\"size\"`, `\"size,omitempty\"`, true},
		{"make a field nullable", "Size int", "Size *int", true},
		{"make a list an object", "[]repo", "repo", true},
		{"nest what was embedded", "{ repo;", "{ Repo repo;", true},
		{"print another type", "a.print(workspace{})", "a.print(repo{})", true},
		{"rename a key", `{"path": ""}`, `{"dir": ""}`, true},
		{"add a field", "Size int", `More bool "json:\"more,omitempty\""; Size int`, false},
		{"add a key", `{"path": ""}`, `{"path": "", "name": ""}`, false},
		{"always give a field", "repos,omitempty", "repos", false},
		{"rename in Go alone", "Size int", "Bytes int64", false},
		{"replace a map by a struct", `map[string]string{"path": ""}`, `struct{ P string "json:\"path\"" }{}`, false},
	})
}
