// Package provider is the contract for the back ends on which workspaces run.
//
// A provider does three things. It makes a sandbox and starts a guest in it,
// which is berth's own binary. It hands back a byte stream to that guest. And it
// tears the sandbox down. Everything else (files, processes, git, checkpoints)
// happens over the stream, so it is the same on every provider.
//
// Provision is called for a new workspace and again each time one resumes.
// Teardown follows each, with a [Mode] that says what should outlast it. Both
// are safe to repeat after a crash at any point.
//
// To write one, start the guest with package
// [github.com/berth/berth/provider/guest], and check the result with
// [github.com/berth/berth/provider/providertest]. examples/provider in
// berth's source does both.
package provider

import (
	"context"
	"io"
	"time"

	"github.com/berth/berth/fault"
)

// Local is the kind of the built-in provider, which works on the host with the
// host's tools. It is the default, and the one for adopted trees and for spares.
// How to treat a workspace follows from [Capabilities], never from a kind.
const Local = "local"

// Provider makes sandboxes for workspaces.
type Provider interface {
	// Kind is the name that --provider takes.
	Kind() string
	Capabilities() Capabilities
	// Provision starts a guest, after ending any earlier guest of the same
	// workspace and its processes. The context bounds the start, not the
	// guest's life. It fails with sandbox_unavailable, never with a weaker
	// sandbox than the spec demands.
	Provision(ctx context.Context, spec Spec) (Instance, error)
	// Teardown returns once the guest's processes are gone, unless the mode
	// is Keep. A sandbox that does not exist is already torn down.
	Teardown(ctx context.Context, place Place, mode Mode) error
}

// Lister is a provider whose sandboxes can outlive their records, so that
// garbage collection has to look for them.
type Lister interface {
	// List returns a Place for each sandbox that an installation has made.
	List(ctx context.Context, installation string) ([]Place, error)
}

// Capabilities are the ways in which providers differ.
type Capabilities struct {
	// SharedFiles means that the guest works on the host's own copy of
	// Place.Dir. Without it the owner sends the files over the stream.
	SharedFiles bool
	// Ephemeral means that no file outlasts a teardown, even to hibernate. The
	// owner brings them back from its last checkpoint.
	Ephemeral bool
	// HostTools means that the host's programs and toolchains are visible.
	HostTools bool
	// Images means that Spec.Image and Spec.Sidecars are honoured.
	Images bool
	// Visitors means that Spec.Visitor is honoured.
	Visitors bool
	// MountsRoot means that Spec.MountAt is honoured where it can be.
	MountsRoot bool
	// HandOver means that a guest can outlast its owner, and Spec.Ticket is honoured.
	// Package guest offers that only to the Kubernetes provider so far.
	HandOver bool
}

// Mode says what outlasts a teardown.
type Mode string

// The teardown modes.
const (
	Keep      Mode = "keep"      // leave the sandbox as it is, for the next owner
	Hibernate Mode = "hibernate" // end its processes and keep its files
	Destroy   Mode = "destroy"   // leave nothing that the provider made
)

// Validate fails with invalid for a mode that is none of those.
func (m Mode) Validate() error {
	if m != Keep && m != Hibernate && m != Destroy {
		return fault.New(fault.Invalid, "there is no teardown mode %q", m)
	}
	return nil
}

// Place identifies one workspace's sandbox.
type Place struct {
	// Installation tells this berth's sandboxes from those of another that
	// shares the engine.
	Installation string
	Tenant       string
	Workspace    string
	// Fence is the caller's fencing token. A provider leaves a sandbox alone
	// that was provisioned under a higher one, and fails with fenced.
	Fence int64
	// Dir is the workspace's directory on the host. The provider may keep
	// files of its own in Dir/provider. List leaves it empty.
	Dir string
}

// Spec describes the sandbox to make. Paths are absolute, and the same inside
// and outside.
type Spec struct {
	Place
	// Root holds the trees. It, Home and Temp are writable and exist already.
	// They lie in Dir, but for an adopted tree, which only [Local] is given.
	Root string
	Home string
	Temp string
	Git  []GitDir
	// MountAt, if set, is where to mount Root, whose own path is then a symbolic link
	// to there. It is the user's home too. A provider that needs that place for
	// something else ignores it.
	MountAt string
	// Read and Write are further host paths that the operator shares.
	Read  []string
	Write []string
	// Aliases are other names for those paths, through symbolic links. They
	// should work inside too, and show nothing more.
	Aliases []string
	// Hide are host paths that must stay unreadable even when they lie in
	// something visible, such as the state directory. The workspace's own
	// paths above show through.
	Hide []string
	// ClosedPorts are those of the host's localhost that commands must not reach, even
	// where they share it.
	ClosedPorts []int
	// HostEnv is the environment pinned by whoever made the workspace: PATH,
	// HOME and toolchain variables. It says where the toolchains are.
	HostEnv []string
	// Programs are further ones of the host's that the user's checkout relies on,
	// such as a virtualenv's Python. They are toolchains like those on PATH.
	Programs []string
	// Level demands a sandbox level; empty takes the provider's strongest.
	Level string
	// Fallback is a weaker level that the operator accepts when Level is empty
	// and the strongest cannot start. A provider that lacks it ignores it.
	Fallback string
	Limits   Limits
	// Lease is how long a caller that has stopped answering still owns the
	// workspace. A guest that can outlive its caller ends after that long.
	Lease time.Duration
	// Ticket, if set, asks for no new guest, but for the one that an earlier owner has
	// left running, and that admits whoever has this. Provision fails with not_found if
	// it has ended. Any other failure leaves it waiting.
	Ticket []byte
	// Visitor asks for a second, one-off guest beside the workspace's own,
	// for a command that may see more of the host. It ends with its stream.
	Visitor  bool
	Image    string
	Sidecars []Sidecar
	// Progress, if set, is told about slow steps such as pulling an image.
	Progress func(message string)
}

// GitDir gives one repository or submodule its private git directory.
type GitDir struct {
	// Tree is the worktree. Inside, its .git file must lead to Private.
	Tree string
	// Private is writable.
	Private string
	// Borrowed are the host's object directories, which are read-only.
	Borrowed []string
	// Checkout, unless it is empty, is the user's own. It stays hidden, but a provider
	// may show Tree at its path, read-only, for the files that name it.
	Checkout string
}

// Limits bound a workspace's processes together. Zero means no limit.
type Limits struct {
	Processes   int64
	MemoryBytes int64
	CPUs        float64
}

// Sidecar is a service that runs from its own image, on the guest's localhost.
type Sidecar struct {
	Name  string
	Image string
	// Command replaces the image's own when it is set.
	Command []string
	Env     []string
}

// Instance is a running guest.
type Instance struct {
	// Stream leads to the guest. Closing it ends the guest and its processes.
	Stream io.ReadWriteCloser
	// Level is the sandbox that is enforced.
	Level string
	// Lacks are the guarantees that it does not give.
	Lacks []Guarantee
	// MountedAt is the spec's MountAt, if that was honoured.
	MountedAt string
	// Env is the environment that commands start from.
	Env []string
	// Sidecar, if set, tells how the sidecar of a name is doing.
	Sidecar func(ctx context.Context, name string) (SidecarState, error)
}

// SidecarState explains a sidecar that is not healthy.
type SidecarState struct {
	Ended    bool
	ExitCode int
	// Output is the end of what it has printed.
	Output string
}

// Guarantee is something that a sandbox level can promise.
type Guarantee string

// The guarantees.
const (
	WritesConfined Guarantee = "writes_confined" // nothing outside the workspace can be changed
	HomeHidden     Guarantee = "home_hidden"     // the user's home and other workspaces cannot be read
	NetworkClosed  Guarantee = "network_closed"  // the only way out is the proxy
	SocketsHidden  Guarantee = "sockets_hidden"  // the host's unix sockets are out of reach
	OwnLocalhost   Guarantee = "own_localhost"   // ports do not collide with the host or other workspaces
	OwnProcesses   Guarantee = "own_processes"   // other processes cannot be seen, and all end with the guest
	OwnMounts      Guarantee = "own_mounts"      // private /tmp, and the host's .git file is never redirected
	ResourceLimits Guarantee = "resource_limits" // Limits are enforced
)
