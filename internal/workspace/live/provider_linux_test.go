package live_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/dev/need"
	"github.com/berth/berth/internal/guest"
	"github.com/berth/berth/internal/guest/sandbox"
	"github.com/berth/berth/internal/protocol/resumable"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/provider"
)

const remoteGuest = "berth-remote-guest"

//nolint:gochecknoinits // a guest needs a process to itself
func init() {
	if len(os.Args) != 5 || os.Args[0] != remoteGuest {
		return
	}
	disk, dir, root, socket := os.Args[1], os.Args[2], os.Args[3], os.Args[4]
	err := cmp.Or(syscall.Mount(disk, dir, "", syscall.MS_BIND, ""), os.MkdirAll(root, 0o755),
		os.MkdirAll(dir+"/home", 0o755), os.MkdirAll(dir+"/tmp", 0o755))
	if err == nil { // where the guest finds the processes to end
		err = syscall.Mount("proc", "/proc", "proc", 0, "")
	}
	if err == nil {
		options := guest.Options{Root: root, Level: sandbox.None, Base: sandbox.Policy{Ambient: true}}
		options.NextOwner = func(ctx context.Context, ticket wire.Ticket) (io.ReadWriteCloser, error) {
			// The last stream's socket is closed a moment after that stream.
			for {
				stream, err := resumable.Listen(ctx, socket, ticket)
				if !errors.Is(err, syscall.EADDRINUSE) {
					return stream, err
				}
			}
		}
		err = guest.Serve(context.Background(), pipes{os.Stdin, os.Stdout}, options)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, remoteGuest+":", err)
		os.Exit(1)
	}
	syscall.Exit(0)
}

type pipes struct {
	io.Reader
	io.WriteCloser
}

// remoteProvider is a provider whose guests have files of their own: a directory that
// covers the workspace's in a private mount namespace.
type remoteProvider struct {
	disks     string
	ephemeral bool
	// handsOver also makes it claim a sandbox, so that commands get a proxy.
	handsOver bool
	mu        sync.Mutex
	guests    map[string]*exec.Cmd
}

func ownNamespaces() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
	}
}

func newRemoteProvider(t *testing.T, ephemeral bool) *remoteProvider {
	probe := exec.Command("mount", "-t", "proc", "proc", t.TempDir())
	probe.SysProcAttr = ownNamespaces()
	if probe.Run() != nil {
		need.Skip(t, "needs user namespaces that may mount")
	}
	return &remoteProvider{disks: gittest.Dir(t), ephemeral: ephemeral, guests: map[string]*exec.Cmd{}}
}

func (*remoteProvider) Kind() string { return "remote" }

func (a *remoteProvider) Capabilities() provider.Capabilities {
	return provider.Capabilities{Ephemeral: a.ephemeral, HandOver: a.handsOver}
}

func (a *remoteProvider) disk(workspace string) string { return filepath.Join(a.disks, workspace) }

func (a *remoteProvider) Provision(ctx context.Context, spec provider.Spec) (provider.Instance, error) {
	if spec.Ticket != nil {
		return a.takeOver(ctx, spec)
	}
	if err := cmp.Or(a.Teardown(ctx, spec.Place, provider.Hibernate),
		os.MkdirAll(a.disk(spec.Workspace), 0o755)); err != nil {
		return provider.Instance{}, err
	}
	cmd := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{
			remoteGuest, a.disk(spec.Workspace), spec.Dir, spec.Root, socketOf(spec.Workspace),
		},
		Stderr: os.Stderr, SysProcAttr: ownNamespaces(),
	}
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := cmp.Or(inErr, outErr, cmd.Start()); err != nil {
		return provider.Instance{}, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.guests[spec.Workspace] = cmd
	return a.instance(spec, pipes{out, in}), nil
}

func (a *remoteProvider) instance(spec provider.Spec, stream io.ReadWriteCloser) provider.Instance {
	instance := provider.Instance{Stream: stream, Level: sandbox.None, Env: append(gittest.Env(), "HOME="+spec.Home)}
	if a.handsOver {
		instance.Level, instance.Env = sandbox.Container, append(instance.Env, "TMPDIR="+spec.Temp)
	}
	return instance
}

func socketOf(workspace string) string { return "@berth-test-" + workspace }

func (a *remoteProvider) ended(workspace string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.guests[workspace] == nil
}

func (a *remoteProvider) takeOver(ctx context.Context, spec provider.Spec) (provider.Instance, error) {
	for !a.ended(spec.Workspace) && ctx.Err() == nil {
		stream, err := resumable.Dial(ctx, spec.Lease, spec.Ticket, func(context.Context) (io.ReadWriteCloser, error) {
			return net.Dial("unix", socketOf(spec.Workspace))
		})
		if err == nil {
			return a.instance(spec, stream), nil
		}
	}
	return provider.Instance{}, fault.New(fault.NotFound, "the guest has ended")
}

func (a *remoteProvider) Teardown(_ context.Context, place provider.Place, mode provider.Mode) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if cmd := a.guests[place.Workspace]; cmd != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		delete(a.guests, place.Workspace)
	}
	if a.ephemeral && mode != provider.Keep || mode == provider.Destroy {
		return os.RemoveAll(a.disk(place.Workspace))
	}
	return nil
}
