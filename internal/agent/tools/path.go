package tools

import (
	"context"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/gate"
	"github.com/berth/berth/internal/guest/search"
	"github.com/berth/berth/internal/protocol/wire"
)

const maxPath = 4096

// resolvedPath is a path in the workspace, with its links resolved.
type resolvedPath struct {
	wire.Resolved
	abs string
	// alias is the name as it was given, if links made that a different path.
	alias string
}

func (p resolvedPath) String() string { return search.Name(p.Path) }

// needs has the alias judged too, so that a rule about .env holds when that is
// a link.
func (p resolvedPath) needs(kinds ...gate.Kind) (all []gate.Requirement) {
	for _, kind := range kinds {
		all = append(all, gate.Requirement{Kind: kind, Target: p.abs})
		if p.alias != "" {
			all = append(all, gate.Requirement{Kind: kind, Target: p.alias})
		}
	}
	return all
}

// resolve is the one way from a model's name to a path, for every tool.
func (v View) resolve(ctx context.Context, name string) (resolvedPath, error) {
	paths, err := v.resolveAll(ctx, []wire.Name{{Path: name}})
	if err != nil {
		return resolvedPath{}, err
	}
	return paths[0], nil
}

func (v View) resolveAll(ctx context.Context, names []wire.Name) ([]resolvedPath, error) {
	names = slices.Clone(names)
	for i, name := range names {
		switch home := name.Path == "~" || strings.HasPrefix(name.Path, "~/"); {
		case name.Path == "" || len(name.Path) > maxPath || strings.Contains(name.Path, "\x00"):
			return nil, fault.New(fault.Invalid, "%.80q is not a path", name.Path).
				WithHint("give one relative to %s", v.Root())
		case home && v.Root() == api.EmptyHome:
			names[i].Path = v.Root() + name.Path[1:]
		case home:
			return nil, v.escape(name.Path, path.Join(v.Policy.Places.Home, name.Path[1:]))
		}
	}
	resolved, err := wire.ToolResolve.Call(ctx, v.guest, names)
	if err != nil {
		return nil, err
	}
	if len(resolved) != len(names) {
		return nil, io.ErrUnexpectedEOF
	}
	paths := make([]resolvedPath, len(names))
	for i, r := range resolved {
		if r.Outside || r.Path != path.Clean(r.Path) || path.IsAbs(r.Path) || strings.HasPrefix(r.Path+"/", "../") {
			return nil, v.escape(names[i].Path, r.Path)
		}
		paths[i] = resolvedPath{Resolved: r, abs: path.Join(v.Root(), r.Path)}
		if given := v.absolute(names[i].Path); given != paths[i].abs {
			paths[i].alias = given
		}
	}
	return paths, nil
}

// absolute follows no links.
func (v View) absolute(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(v.Root(), name)
}

// Needs returns what it takes to read or write a name. One that is not in the
// workspace is judged as it stands, and left to the sandbox.
func (v View) Needs(ctx context.Context, kind gate.Kind, name string) ([]gate.Requirement, error) {
	at, err := v.resolve(ctx, name)
	if fault.Is(err, fault.PathEscape) {
		return []gate.Requirement{{Kind: kind, Target: v.absolute(name)}}, nil
	}
	return at.needs(kind), err
}

func (v View) escape(name, leadsTo string) error {
	err := fault.New(fault.PathEscape, "%s is outside the workspace", search.Name(name))
	if !path.IsAbs(name) {
		err = fault.New(fault.PathEscape, "%s leads to %s, outside the workspace",
			search.Name(name), search.Name(leadsTo))
	}
	for tree, checkout := range v.Policy.Places.Checkouts {
		if strings.HasPrefix(leadsTo+"/", checkout+"/") {
			return err.WithHint("that is the user's own checkout; your copy is %s",
				search.Name(tree+leadsTo[len(checkout):]))
		}
	}
	return err.WithHint("the workspace is %s; use Bash for its temporary directory and the system's files", v.Root())
}

// changeable refuses git's own files. On the host git trusts them, and where
// the sandbox has no mounts the guest could write them.
func (p resolvedPath) changeable() error {
	isGit := func(name string) bool { return strings.EqualFold(name, ".git") }
	if slices.ContainsFunc(strings.Split(p.Path, "/"), isGit) {
		return fault.New(fault.Denied, "%s belongs to git; nothing was changed", p).WithHint("use git commands")
	}
	return nil
}
