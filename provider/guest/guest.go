// Package guest starts berth's guest in a Linux sandbox that knows nothing of
// berth. A [provider.Provider] takes four steps in Provision:
//
//  1. [Find] the guest's files.
//  2. Make a sandbox that has them in [Dir], and in which the spec's Root, Home
//     and Temp are writable or can be made.
//  3. Run [Program.Argv] there, best as the first process, with no capabilities
//     and with no_new_privs set. The guest refuses to run with more privilege.
//  4. Pass the guest's standard input and output to [Handshake].
//
// The guest ends, with every process that it has started, when its input does.
// It isolates nothing by itself: that is the sandbox's job. examples/provider in
// berth's source is a whole provider.
//
// Importing this package lets a program be its own guest: a copy that is started
// with [Program.Argv] turns into one while the package is initialised, and never
// reaches main.
package guest

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/guest/sandbox"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/provider"
)

// Dir is where a sandbox has the guest's files.
const Dir = sandbox.ContainerDir

// hello tells a guest its directories.
type hello struct {
	Root, Home, Temp string
	// Link, if set, is to lead to Root.
	Link string
	// Private are the private git directories.
	Private []string
}

// reply is the guest's answer. No command has run yet, so it can be trusted.
type reply struct {
	Failure string
	// Env is the one that the guest was started with.
	Env []string
}

// Handshake tells a guest that has just started where its workspace is, and
// returns the instance for Provision to return.
//
// The instance has the level "container" and claims every guarantee, so add to
// its Lacks each one that the sandbox does not give. Its Env is the guest's own
// with the workspace's home and temp: start the guest with no secret in it.
//
// If Handshake fails, or the context ends first, the stream is closed.
func Handshake(ctx context.Context, stream io.ReadWriteCloser, spec provider.Spec) (provider.Instance, error) {
	h := hello{Root: spec.Root, Home: spec.Home, Temp: spec.Temp}
	if spec.MountAt != "" {
		h.Root, h.Link = spec.MountAt, spec.Root
	}
	for _, dir := range spec.Git {
		h.Private = append(h.Private, dir.Private)
	}
	stop := context.AfterFunc(ctx, func() { _ = stream.Close() })
	var answer reply
	err := wire.Send(stream, h)
	if err == nil {
		answer, err = wire.Receive[reply](stream)
	}
	switch {
	case !stop():
		return provider.Instance{}, ctx.Err()
	case err != nil:
		err = fmt.Errorf("the guest ended as it started: %w", err)
	case answer.Failure != "":
		err = fmt.Errorf("the guest cannot work in this container: %s", answer.Failure)
	default:
		return provider.Instance{
			Stream: stream, Level: sandbox.Container, Env: environment(spec, answer.Env), MountedAt: spec.MountAt,
		}, nil
	}
	_ = stream.Close()
	return provider.Instance{}, fault.New(fault.SandboxUnavailable, "%w", err)
}

// environment is the image's, with the workspace's home and temp. The host's
// PATH and locale name things that an image does not have.
func environment(spec provider.Spec, image caller.Environ) []string {
	path := cmp.Or(image.Get("PATH"), "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")
	own := caller.Environ(sandbox.HomeEnv(path, spec.Home, spec.Temp))
	if zone := caller.Environ(spec.HostEnv).Get("TZ"); zone != "" {
		own = append(own, "TZ="+zone)
	}
	return slices.Concat(image.Filter(func(name string) bool {
		_, replaced := own.Lookup(name)
		return !replaced
	}), own)
}
