package tools

import (
	"cmp"
	"context"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/gate"
	"github.com/berth/berth/internal/base/subpath"
	"github.com/berth/berth/internal/guest/search"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/tool"
)

// Bindings returns what the session's custom tools can be given.
func (k *Kit) Bindings() tool.Bindings {
	b := tool.Bindings{Reader: reader{}, Processes: processes{k.shell}}
	if !k.shell.options.ReadOnly {
		b.Workspace = writer{seen: k.seen}
	}
	return b
}

// admitOne lets through what the call's grant covers, or what needs no question.
// Any needs after the first are the same access under another name.
// While a call is prepared it may also read what would be asked about, since
// nothing reaches the model before the gate.
func (v View) admitOne(ctx context.Context, needs ...gate.Requirement) error {
	e, r := tool.Current(ctx), needs[0]
	if e.Grant == nil && r.Kind != gate.Read {
		return fault.New(fault.Denied, "%s tried to act before it had passed the gate", e.Tool)
	}
	if e.Grant != nil && e.Grant.Revoked() {
		return fault.New(fault.Denied, "the call of %s is over", e.Tool)
	}
	d := v.Policy.Judge(needs...)
	if d.Effect == gate.Allow || d.Effect == gate.Ask && e.Grant == nil {
		return nil
	}
	if r.Dir == v.Root() && !e.Grant.Covers(e.ID, r) {
		r.Dir = "" // a plan can leave the top of the workspace unsaid
	}
	err := fault.New(fault.Denied, "%s", strings.Join(d.Reasons, "; "))
	switch {
	case d.Effect != gate.Ask:
		return err
	case !e.Grant.Covers(e.ID):
		return err.WithHint("%s has run for so long that its approvals have expired; repeat the call", e.Tool)
	case !e.Grant.Covers(e.ID, r):
		return err.WithHint("%s did not say beforehand that it needs this, so the user could not be asked", e.Tool)
	case r.Kind == gate.Command:
		return e.Grant.Redeem(e.ID, r)
	}
	return nil
}

// Admit fails with denied unless each requirement has been approved for the
// call, or needs no approval.
func (v View) Admit(ctx context.Context, needs ...gate.Requirement) error {
	for _, r := range needs {
		if err := v.admitOne(ctx, r); err != nil {
			return err
		}
	}
	return nil
}

// resolveAdmitted resolves a name, and admits one kind of access to it.
func resolveAdmitted(ctx context.Context, name wire.Name, kind gate.Kind) (workspace, resolvedPath, error) {
	w, err := workspaceOf(ctx)
	if err != nil {
		return w, resolvedPath{}, err
	}
	paths, err := w.resolveAll(ctx, []wire.Name{name})
	if err != nil {
		return w, resolvedPath{}, err
	}
	return w, paths[0], w.admitOne(ctx, paths[0].needs(kind)...)
}

type reader struct{}

func (reader) Resolve(ctx context.Context, name string) (string, error) {
	v, err := ViewOf(ctx)
	if err != nil {
		return "", err
	}
	at, err := v.resolve(ctx, name)
	return at.abs, err
}

func (reader) Open(ctx context.Context, name string) (io.ReadCloser, error) {
	w, at, err := resolveAdmitted(ctx, wire.Name{Path: name}, gate.Read)
	if err != nil {
		return nil, err
	}
	_, file, err := wire.ToolOpen.Download(ctx, w.guest, at.Path)
	return file, err
}

func (reader) Glob(ctx context.Context, pattern string) ([]string, error) {
	v, err := ViewOf(ctx)
	if err != nil {
		return nil, err
	}
	start, glob, err := v.splitGlob(ctx, "", pattern)
	if err != nil {
		return nil, err
	}
	if err := v.admitOne(ctx, start.needs(gate.Read)...); err != nil {
		return nil, err
	}
	found, err := v.glob(ctx, start, glob)
	if found.Overflow {
		return nil, fault.New(fault.Limit, "more than %d files match %.80q", search.MaxFiles, pattern)
	}
	return found.Files, err
}

type writer struct {
	reader
	seen *seen
}

func (w writer) WriteFile(ctx context.Context, name string, content []byte) error {
	return w.apply(ctx, wire.Name{Path: name}, wire.Change{Operation: wire.OpPut, Text: string(content)})
}

func (w writer) Remove(ctx context.Context, name string) error {
	return w.apply(ctx, wire.Name{Path: name, KeepLink: true}, wire.Change{Operation: wire.OpRemove})
}

func (w writer) apply(ctx context.Context, name wire.Name, change wire.Change) error {
	in, at, err := resolveAdmitted(ctx, name, gate.Write)
	if err := cmp.Or(err, at.changeable()); err != nil {
		return err
	}
	change.Path, change.Blind = at.Path, true
	_, err = in.change(ctx, w.seen, []wire.Change{change})
	return err
}

type processes struct{ shell *shell }

func (p processes) Prepare(ctx context.Context, spec tool.ProcessSpec) (tool.Prepared, error) {
	ready, err := p.prepare(ctx, spec)
	if err != nil {
		return nil, err
	}
	ready.spec.Private = true
	tool.Current(ctx).Grant.AfterRevoke(func() { _ = ready.Close() })
	return ready, nil
}

// prepare holds a custom tool's command to the policy, as Bash's plan does its own.
func (p processes) prepare(ctx context.Context, spec tool.ProcessSpec) (*prepared, error) {
	w, err := workspaceOf(ctx)
	if err != nil {
		return nil, err
	}
	if spec.Timeout < 0 || spec.Foreground < 0 {
		return nil, fault.New(fault.Invalid, "the timeout and the time in the foreground cannot be negative")
	}
	spec.Dir, err = checkCommand(ctx, w, spec.Line, spec.Dir)
	if err != nil {
		return nil, err
	}
	spec.Grants = slices.Clone(spec.Grants)
	if err := checkGrants(ctx, w.Root(), spec.Grants); err != nil {
		return nil, err
	}
	if err := w.admitOne(ctx, commandNeed(spec)); err != nil {
		return nil, err
	}
	return p.shell.prepare(ctx, w, spec)
}

// checkGrants refuses a path in the workspace, which a rule for the workspace would
// allow, and which a command could turn into a link before it is mounted.
func checkGrants(ctx context.Context, root string, grants []gate.Requirement) error {
	if len(grants) > maxExtra {
		return errTooManyGrants()
	}
	e := tool.Current(ctx)
	for _, r := range grants {
		switch isPath := (r.Kind == gate.Read || r.Kind == gate.Write) && r.Outside; {
		case r.Kind == gate.Network:
			if err := checkHost(r.Target); err != nil {
				return err
			}
		case !isPath || !path.IsAbs(r.Target) || realPath(r.Target) != r.Target || subpath.Within(root, r.Target):
			return fault.New(fault.Invalid, "%.80q cannot be granted to a process", r.Target).
				WithHint("a grant is a host, or an absolute path outside the sandbox with no link in it")
		}
		if !e.Grant.Covers(e.ID, r) {
			return fault.New(fault.Denied, "the call of %s has no grant for %.80q", e.Tool, r.Target).
				WithHint("the tool's plan must require it")
		}
	}
	return nil
}

func (p processes) Run(ctx context.Context, c tool.Command) (tool.Output, error) {
	ready, err := p.prepare(ctx, tool.ProcessSpec{
		Line: c.Line, Dir: c.Dir, Timeout: c.Timeout, Foreground: forever,
		Reserve: api.Reservation{ReadOnly: c.ReadOnly},
	})
	if err != nil {
		return tool.Output{}, err
	}
	j, err := ready.start(ctx)
	if err != nil {
		return tool.Output{}, err
	}
	p.shell.report(j)
	text, _ := j.ends(0)
	info := j.Info()
	out := tool.Output{Text: text, ExitCode: -1, TimedOut: info.Reason == api.EndTimedOut}
	if info.ExitCode != nil {
		out.ExitCode = *info.ExitCode
	}
	return out, nil
}
