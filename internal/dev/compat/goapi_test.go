package compat

import (
	"cmp"
	"fmt"
	"go/constant"
	"go/types"
	"reflect"
	"strings"
	"testing"
)

func packageName(pkg *types.Package) string {
	if pkg.Path() == modulePath {
		return pkg.Name()
	}
	return strings.TrimPrefix(pkg.Path(), modulePath+"/")
}

func describePackage(f facts, pkg *types.Package) {
	for _, name := range pkg.Scope().Names() {
		object, subject := pkg.Scope().Lookup(name), packageName(pkg)+"."+name
		if !object.Exported() {
			continue
		}
		switch object := object.(type) {
		case *types.Const:
			f.add(subject, "const %s", typeText(object.Type()))
			// A number is a limit that may be tuned, unless it has a type of its own.
			if _, named := object.Type().(*types.Named); object.Val().Kind() == constant.String ||
				named && object.Type().String() != "time.Duration" {
				f.add(subject, "= %s", object.Val().ExactString())
			}
		case *types.Var:
			f.add(subject, "var %s", typeText(object.Type()))
		case *types.Func:
			f.add(subject, "%s", typeText(object.Type()))
		case *types.TypeName:
			describeType(f, subject, types.Unalias(object.Type()))
		}
	}
}

func describeType(f facts, subject string, t types.Type) {
	if named, ok := t.(*types.Named); ok && named.TypeParams().Len() > 0 {
		f.add(subject, "generic in %s", typeParams(named.TypeParams()))
	}
	switch under := t.Underlying().(type) {
	case *types.Struct:
		f.add(subject, "struct")
		describeFields(f, subject, under, map[*types.Struct]bool{})
	case *types.Interface:
		f.add(subject, "interface")
		if strings.HasPrefix(subject, "sdk.") && subject != "sdk.Agent" {
			break // these grow with each operation, and whoever implements one embeds it
		}
		for method := range under.Methods() { // whoever implements it needs them all
			f.add(subject, "requires %s", method.Name())
		}
	default:
		f.add(subject, "type %s", typeText(under))
	}
	for receiver, of := range map[string]types.Type{"value": t, "pointer": types.NewPointer(t)} {
		for method := range types.NewMethodSet(of).Methods() {
			if method.Obj().Exported() {
				f.add(subject+"."+method.Obj().Name(), "%s method %s", receiver, typeText(method.Type()))
			}
		}
	}
}

func describeFields(f facts, subject string, s *types.Struct, seen map[*types.Struct]bool) {
	seen[s] = true
	for i := range s.NumFields() {
		field := s.Field(i)
		if field.Exported() {
			f.add(subject+"."+field.Name(), "field %s", typeText(field.Type()))
			if name, _, _ := strings.Cut(reflect.StructTag(s.Tag(i)).Get("json"), ","); name != "" {
				f.add(subject+"."+field.Name(), "in JSON %s", name)
			}
		}
		// The fields of an exported one are promised where it is declared.
		if inner, ok := pointee(field.Type()).Underlying().(*types.Struct); ok && field.Embedded() && !seen[inner] {
			if field.Exported() {
				f.add(subject+"."+field.Name(), "embedded")
			} else {
				describeFields(f, subject, inner, seen)
			}
		}
	}
}

func pointee(t types.Type) types.Type {
	if pointer, ok := types.Unalias(t).(*types.Pointer); ok {
		return pointer.Elem()
	}
	return t
}

// typeText leaves out the names of parameters, which no caller depends on.
func typeText(t types.Type) string {
	signature, ok := t.(*types.Signature)
	if !ok {
		return types.TypeString(t, packageName)
	}
	list := func(tuple *types.Tuple, variadic bool) string {
		var texts []string
		for v := range tuple.Variables() {
			texts = append(texts, typeText(v.Type()))
		}
		if variadic {
			texts[len(texts)-1] = "..." + strings.TrimPrefix(texts[len(texts)-1], "[]")
		}
		return strings.Join(texts, ", ")
	}
	return fmt.Sprintf("func%s(%s) %s", typeParams(signature.TypeParams()),
		list(signature.Params(), signature.Variadic()), cmp.Or(list(signature.Results(), false), "()"))
}

func typeParams(list *types.TypeParamList) (text string) {
	for param := range list.TypeParams() {
		text += fmt.Sprintf("[%s %s]", param, typeText(param.Constraint()))
	}
	return text
}

func TestEachKindOfBreakInGoIsCaught(t *testing.T) {
	const sample = `package p
type State string
const Active State = "active"
const Most = 10
var Default Options
type Base struct{ ID string }
type hidden struct{ Shown int }
type Options struct { Base; hidden; Name string "json:\"name\""; Report func(line string); secret int }
func (o Options) Check() error { return nil }
func (o *Options) Set(name string) {}
type Store interface { Get(key string) []byte }
func Open(path string, more ...int) (s Store) { return }
func Map[T any](T) {}
`
	judge(t, sample, func(text string) facts {
		f := facts{}
		describePackage(f, check(t, nil, text).pkg)
		return f
	}, []edit{
		{"remove a function", "func Open", "func open", true},
		{"add a parameter", "path string,", "path, mode string,", true},
		{"lose the variadic", "...int", "[]int", true},
		{"add a result", "(s Store)", "(s Store, err error)", true},
		{"remove a field", "Name string", "name string", true},
		{"remove a promoted field", "Shown", "shown", true},
		{"stop embedding", "{ Base;", "{ Base Base;", true},
		{"change a field's type", "Name string", "Name []byte", true},
		{"rename a field in JSON", `\"name\"`, `\"title\"`, true},
		{"remove a method", ") Set(", ") set(", true},
		{"move a method to the pointer", "(o Options)", "(o *Options)", true},
		{"add a method to an interface", "[]byte }", "[]byte; Close() }", true},
		{"seal an interface", "[]byte }", "[]byte; sealed() }", true},
		{"remove a method of an interface", "Get(key string) []byte", "", true},
		{"change a constant", `"active"`, `"running"`, true},
		{"change a variable's type", "Default Options", "Default *Options", true},
		{"narrow a type parameter", "T any", "T comparable", true},
		{"add a function, a type and an interface", "func Open",
			"func Close() {}\ntype T int\ntype I interface{ M() }\nfunc Open", false},
		{"add a field", "secret int", "secret int; More []int", false},
		{"add a method", "type Store", "func (Options) More() {}\ntype Store", false},
		{"move a method to the value", "(o *Options)", "(o Options)", false},
		{"rename parameters", "line string", "text string", false},
		{"change what is unexported", "secret int", "other string", false},
		{"tune a limit", "10", "20", false},
	})
}
