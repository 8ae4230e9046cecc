// Package local runs workspaces on this machine: in new namespaces on Linux, and
// under Seatbelt on macOS. Landlock alone, which needs no namespaces but guards
// less, is used only when a spec demands it or names it as the fallback.
//
// The guest is a copy of the running program, whichever that is. Importing
// this package is enough to make that work: a copy that was started as a guest
// turns into one while the package is initialised, and never reaches main.
package local

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/guest/sandbox"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/provider/internal/hostfs"
)

// Options configure the provider. There are none yet.
type Options struct{}

type local struct{ platform }

// New returns the provider named "local".
func New(Options) provider.Provider { return &local{} }

func (*local) Kind() string { return provider.Local }

func (*local) Capabilities() provider.Capabilities {
	return provider.Capabilities{SharedFiles: true, HostTools: true, Visitors: true, MountsRoot: true}
}

func (l *local) Provision(ctx context.Context, spec provider.Spec) (provider.Instance, error) {
	levels, err := candidates(spec.Level, spec.Fallback)
	if err != nil {
		return provider.Instance{}, err
	}
	if err := validate(spec); err != nil {
		return provider.Instance{}, err
	}
	state, err := lockState(ctx, spec.Place)
	if err != nil {
		return provider.Instance{}, err
	}
	defer state.unlock()
	if !spec.Visitor {
		if err := state.endGuests(ctx); err != nil {
			return provider.Instance{}, err
		}
	}
	plan, err := planMounts(spec)
	if err != nil {
		return provider.Instance{}, err
	}
	var reasons []string
	for _, level := range levels {
		instance, err := l.start(ctx, state, plan, level)
		if err == nil {
			return instance, nil
		}
		if !spec.Visitor {
			err = errors.Join(err, state.endGuests(context.WithoutCancel(ctx)))
		}
		if ctx.Err() != nil {
			return provider.Instance{}, ctx.Err()
		}
		if !fault.Is(err, fault.SandboxUnavailable) {
			return provider.Instance{}, err
		}
		reasons = append(reasons, fmt.Sprintf("%s: %v", level, err))
	}
	failure := fault.New(fault.SandboxUnavailable, "the sandbox cannot start (%s)", strings.Join(reasons, "; "))
	return provider.Instance{}, failure.WithHint("%s", advice(spec.Level, levels))
}

// advice says what to do when none of the levels that were tried has started.
func advice(demanded string, tried []string) string {
	const fix = "enable the full sandbox:  berth doctor --fix"
	switch {
	case tried[0] != sandbox.Namespaces:
		return "berth doctor shows what this machine offers and how to get the rest"
	case demanded != "" || len(tried) > 1:
		return fix
	}
	return fix + "\nor accept a weaker one:   berth doctor --accept " + sandbox.Landlock
}

// candidates lists the levels to try, in order.
func candidates(level, fallback string) ([]string, error) {
	known := []string{sandbox.Namespaces, sandbox.Landlock, sandbox.Seatbelt, sandbox.None}
	switch {
	case level == "" && slices.Contains(nativeLevels()[1:], fallback):
		return []string{nativeLevels()[0], fallback}, nil
	case level == "":
		return nativeLevels()[:1], nil
	case level == sandbox.None, slices.Contains(nativeLevels(), level):
		return []string{level}, nil
	case level == sandbox.Container:
		return nil, fault.New(fault.SandboxUnavailable, "the local provider has no %s sandbox", level).
			WithHint("use --provider docker or kubernetes")
	case slices.Contains(known, level):
		return nil, fault.New(fault.SandboxUnavailable, "this system has no %s sandbox", level).
			WithHint("its levels are: %s", strings.Join(nativeLevels(), ", "))
	}
	return nil, fault.New(fault.Invalid, "there is no sandbox level %q", level).
		WithHint("the levels are: %s", strings.Join(known, ", "))
}

func validate(spec provider.Spec) error {
	if spec.Image != "" || len(spec.Sidecars) > 0 {
		return fault.New(fault.Unsupported, "the local provider does not run images").WithHint("use --provider docker")
	}
	for _, path := range slices.Concat([]string{spec.Dir, spec.Root, spec.Home, spec.Temp}, spec.Read, spec.Write) {
		if !filepath.IsAbs(path) {
			return fault.New(fault.Invalid, "the sandbox's path %q is not absolute", path)
		}
	}
	for _, path := range []string{spec.Root, spec.Home, spec.Temp} {
		if _, err := os.Stat(path); err != nil {
			return fault.New(fault.Missing, "the sandbox cannot start: %w", err)
		}
	}
	return nil
}

func (*local) Teardown(ctx context.Context, at provider.Place, mode provider.Mode) error {
	if err := mode.Validate(); err != nil {
		return err
	}
	if _, err := os.Stat(hostfs.StateDir(at)); at.Dir == "" || os.IsNotExist(err) {
		return nil
	}
	state, err := lockState(ctx, at)
	if err != nil {
		return err
	}
	defer state.unlock()
	// A guest ends with its stream, so there is seldom one to keep, and then
	// the trees' .git files should not wait for the next owner.
	if mode == provider.Keep && slices.ContainsFunc(state.Guests, guestRecord.alive) {
		return nil
	}
	if err := state.endGuests(ctx); err != nil || mode != provider.Destroy {
		return err
	}
	return removeAll(state.dir)
}
