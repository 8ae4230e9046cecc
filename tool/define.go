package tool

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/gate"
)

// The ways in which [NewRunner] fails. Its errors wrap one of them, and have
// the code invalid.
var (
	ErrMissingBinding = errors.New("a binding that it needs is missing")
	ErrNilTool        = errors.New("a tool is nil")
	ErrBadSchema      = errors.New("its schema is not usable")
	ErrNames          = errors.New("the names are wrong")
)

// Factory makes a definition's tools for one session.
type Factory func(Bindings) ([]Tool, error)

// Definition is one tool, or a bundle that shares state, before it belongs to
// a session. It is immutable, and any number of sessions can use it.
type Definition struct {
	names    []string
	needs    Need
	evidence bool
	kinds    []gate.Kind
	factory  Factory
	// foreign is set by [Declared].
	foreign bool
}

// Define declares the tools that a factory makes and what they need.
func Define(names []string, needs Need, factory Factory) Definition {
	return Definition{names: slices.Clone(names), needs: needs, factory: factory}
}

// Evidence returns a copy whose tools are read-only by construction, and so
// are offered in read-only sessions. They can have no Workspace or Delegate,
// their commands are read-only, and their plans may require only the given
// kinds (Read and Command), inside the sandbox.
func (d Definition) Evidence(kinds ...gate.Kind) Definition {
	d.evidence, d.kinds = true, slices.Clone(kinds)
	return d
}

// Names returns the names of the tools.
func (d Definition) Names() []string { return slices.Clone(d.names) }

// ReadOnly reports whether the tools are evidence tools.
func (d Definition) ReadOnly() bool { return d.evidence }

// Func defines a tool from a function; see [New] for the schema. The tool
// requires nothing up front, so it can do only what needs no question.
func Func[Args any](
	name, description string, needs Need, run func(context.Context, Bindings, Args) (string, error),
) Definition {
	return Define([]string{name}, needs, func(b Bindings) ([]Tool, error) {
		return []Tool{New(name, description, func(_ context.Context, args Args) (Plan, error) {
			return Plan{Run: func(ctx context.Context) (Result, error) {
				text, err := run(ctx, b, args)
				return Result{Text: text}, err
			}}, nil
		})}, nil
	})
}

// New makes a tool whose schema is derived from a struct. A field's json tag
// names it, omitempty makes it optional, a jsonschema tag describes it, and an
// enum tag lists the values of a string, with commas between. The schema is
// flat, with one type for each field, because some clients refuse any other.
func New[Args any](name, description string, prepare func(context.Context, Args) (Plan, error)) Tool {
	schema, err := schemaFor(reflect.TypeFor[Args]())
	return typed[Args]{Spec{Name: name, Description: description, Schema: schema}, err, prepare}
}

type typed[Args any] struct {
	spec    Spec
	err     error
	prepare func(context.Context, Args) (Plan, error)
}

func (t typed[Args]) Spec() Spec { return t.spec }

func (t typed[Args]) schemaError() error { return t.err }

func (t typed[Args]) Prepare(ctx context.Context, arguments json.RawMessage) (Plan, error) {
	var args Args
	if err := json.Unmarshal(arguments, &args); err != nil {
		return Plan{}, fault.New(fault.Invalid, "the arguments of %s are not valid: %w", t.spec.Name, err)
	}
	return t.prepare(ctx, args)
}

// built is a tool in a runner.
type built struct {
	Tool
	from   Definition
	spec   Spec
	schema *schema
}

func (d Definition) build(all Bindings) ([]*built, error) {
	b, err := d.bind(all)
	if err != nil {
		return nil, err
	}
	if d.factory == nil {
		return nil, ErrNilTool
	}
	tools, err := d.factory(b)
	if err != nil {
		return nil, err
	}
	var out []*built
	var names []string
	for _, t := range tools {
		if v := reflect.ValueOf(t); t == nil || v.Kind() == reflect.Pointer && v.IsNil() {
			return nil, ErrNilTool
		}
		spec := t.Spec()
		if !validName(spec.Name) {
			return nil, fmt.Errorf("%w: %q is not 1 to 64 letters, digits, - and _", ErrNames, spec.Name)
		}
		compiled, err := compile(spec.Schema, d.foreign)
		if derived, ok := t.(interface{ schemaError() error }); ok && derived.schemaError() != nil {
			err = derived.schemaError()
		}
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrBadSchema, err)
		}
		spec.Hints = d.hints(t)
		out, names = append(out, &built{t, d, spec, compiled}), append(names, spec.Name)
	}
	if len(names) == 0 || !slices.Equal(slices.Sorted(slices.Values(names)), slices.Sorted(slices.Values(d.names))) {
		return nil, fmt.Errorf("%w: the factory made %q", ErrNames, names)
	}
	return out, nil
}

func validName(name string) bool {
	return name != "" && len(name) <= 64 &&
		strings.Trim(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-") == ""
}

func (d Definition) hints(t Tool) api.ToolHints {
	hints := api.ToolHints{Destructive: !d.evidence, Idempotent: d.evidence, OpenWorld: !d.evidence}
	if hinted, ok := t.(Hinted); ok {
		hints = hinted.Hints()
	}
	hints.ReadOnly = d.evidence
	return hints
}

func (d Definition) bind(all Bindings) (Bindings, error) {
	if d.evidence && (d.needs&(NeedWorkspace|NeedDelegation) != 0 ||
		slices.ContainsFunc(d.kinds, func(k gate.Kind) bool { return k != gate.Read && k != gate.Command })) {
		return Bindings{}, fmt.Errorf("%w: an evidence tool cannot write, delegate or use the network",
			ErrMissingBinding)
	}
	if all.Reader == nil && all.Workspace != nil {
		all.Reader = all.Workspace
	}
	b := Bindings{Activity: attributed{all.Activity}, resources: all.resources}
	for _, binding := range []struct {
		need    Need
		name    string
		present bool
		give    func()
	}{
		{NeedReader, "Reader", all.Reader != nil, func() { b.Reader = onlyReader{all.Reader} }},
		{NeedWorkspace, "Workspace", all.Workspace != nil, func() { b.Workspace = all.Workspace }},
		{NeedProcesses, "Processes", all.Processes != nil, func() { b.Processes = all.Processes }},
		{NeedDelegation, "Delegate", all.Delegate != nil, func() { b.Delegate = all.Delegate }},
	} {
		if d.needs&binding.need == 0 {
			continue
		}
		if !binding.present {
			return Bindings{}, fmt.Errorf("%w: %s", ErrMissingBinding, binding.name)
		}
		binding.give()
	}
	if d.evidence && b.Processes != nil {
		b.Processes = readOnlyProcesses{b.Processes}
	}
	return b, nil
}
