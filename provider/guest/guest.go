// Package container is what the Docker and Kubernetes providers share: berth's
// guest inside an image that knows nothing of it.
//
// A provider finds a [Program], puts its files in a directory of the container,
// and runs [Program.Argv] there. Over a stream to that process, [Greet] on the
// host gives the guest its orders, and from then on the stream is the owner's.
//
// Importing this package makes a program fit to be that guest: a copy that is
// started as one turns into it while the package is initialised.
package container

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/guest/sandbox"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/provider"
)

// Level is the sandbox level of every container.
const Level = sandbox.Container

// Dir is where a container has the guest's files.
const Dir = sandbox.ContainerDir

// The labels by which garbage collection knows what berth has made.
const (
	InstallationLabel = "berth.installation"
	TenantLabel       = "berth.tenant"
	WorkspaceLabel    = "berth.workspace"
)

// orders tell a guest where it is.
type orders struct {
	Root, Home, Temp string
	// Private are the private git directories.
	Private []string
}

// report is the guest's answer. No command has run yet, so it can be believed.
type report struct {
	Failure string
	// Env is the image's.
	Env []string
}

// CheckLevel refuses a spec that demands another kind of sandbox.
func CheckLevel(kind string, spec provider.Spec) error {
	if spec.Level == "" || spec.Level == Level {
		return nil
	}
	return fault.New(fault.SandboxUnavailable, "the %s provider has the %s sandbox, not %s", kind, Level, spec.Level).
		WithHint("use --provider local, or do not demand a level (--sandbox, BERTH_SANDBOX, sandbox.require in config.toml)")
}

// Image is the spec's image, or else the operator's default.
func Image(kind string, spec provider.Spec, fallback string) (string, error) {
	if image := cmp.Or(spec.Image, fallback); image != "" {
		return image, nil
	}
	return "", fault.New(fault.Invalid, "the %s provider needs an image, and none is named", kind).
		WithHint("add this to berth.toml, or to config.toml for every repository:\n[container]\nimage = \"debian:12\"")
}

// Greet gives a guest its orders. The instance lacks nothing as far as this
// package knows. If Greet fails, or the context ends first, the stream is closed.
func Greet(ctx context.Context, stream io.ReadWriteCloser, spec provider.Spec) (provider.Instance, error) {
	o := orders{Root: spec.Root, Home: spec.Home, Temp: spec.Temp}
	for _, dir := range spec.Git {
		o.Private = append(o.Private, dir.Private)
	}
	stop := context.AfterFunc(ctx, func() { _ = stream.Close() })
	var answer report
	err := wire.Send(stream, o)
	if err == nil {
		answer, err = wire.Receive[report](stream)
	}
	switch {
	case !stop():
		return provider.Instance{}, ctx.Err()
	case err != nil:
		err = fmt.Errorf("the guest ended as it started: %w", err)
	case answer.Failure != "":
		err = fmt.Errorf("the guest cannot work in this container: %s", answer.Failure)
	default:
		return provider.Instance{Stream: stream, Level: Level, Env: environment(spec, answer.Env)}, nil
	}
	_ = stream.Close()
	return provider.Instance{}, fault.New(fault.SandboxUnavailable, "%w", err)
}

// environment is the image's, with the workspace's home and temp. The host's
// PATH and locale name things that an image does not have.
func environment(spec provider.Spec, image caller.Environ) []string {
	path := []string{cmp.Or(image.Get("PATH"), "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")}
	for _, dir := range []string{".local/bin", "go/bin", ".cargo/bin"} {
		path = append(path, filepath.Join(spec.Home, dir))
	}
	own := []string{"PATH=" + strings.Join(path, ":"), "HOME=" + spec.Home, "TMPDIR=" + spec.Temp, "TMPPREFIX=" + filepath.Join(spec.Temp, "zsh")}
	if zone := caller.Environ(spec.HostEnv).Get("TZ"); zone != "" {
		own = append(own, "TZ="+zone)
	}
	return slices.Concat(image.Filter(func(name string) bool {
		_, replaced := caller.Environ(own).Lookup(name)
		return !replaced
	}), own)
}
