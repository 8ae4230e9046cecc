// Package bubblewrap is a berth provider that runs each workspace under bwrap(1)
// on Linux. It shows what a provider has to do, with berth's public packages
// alone. README.md says what it isolates and what it does not.
package bubblewrap

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/provider/guest"
)

// Provider keeps all of its state in each workspace's directory, so that another
// process can take over after a crash.
type Provider struct{}

// Kind is the name that a request to create a workspace gives.
func (Provider) Kind() string { return "bubblewrap" }

// Capabilities claims none. A sandbox has files of its own, as a virtual machine
// would, and berth sends the repository over the stream.
func (Provider) Capabilities() provider.Capabilities { return provider.Capabilities{} }

// Provision replaces the workspace's sandbox, and keeps its files.
func (Provider) Provision(ctx context.Context, spec provider.Spec) (provider.Instance, error) {
	if spec.Visitor || spec.Image != "" || len(spec.Sidecars) > 0 {
		return provider.Instance{}, fault.New(fault.Unsupported, "bubblewrap runs no images and no second guest")
	}
	if spec.Level != "" && spec.Level != "container" {
		return provider.Instance{}, fault.New(fault.SandboxUnavailable, "bubblewrap has no %s sandbox", spec.Level)
	}
	lock, err := takeOver(ctx, spec.Place)
	if err != nil {
		return provider.Instance{}, err
	}
	defer lock.Close()
	stream, err := start(spec)
	if err != nil {
		return provider.Instance{}, fault.New(fault.SandboxUnavailable, "bwrap cannot start: %w", err)
	}
	instance, err := guest.Handshake(ctx, stream, spec)
	if err != nil {
		said, _ := os.ReadFile(stateFile(spec.Place, "log"))
		return provider.Instance{}, fmt.Errorf("%w\n%.500s", err, said)
	}
	instance.Lacks = []provider.Guarantee{provider.ResourceLimits}
	return instance, nil
}

// Teardown ends the sandbox and, to destroy it, deletes its files.
func (Provider) Teardown(ctx context.Context, at provider.Place, mode provider.Mode) error {
	if err := mode.Validate(); err != nil {
		return err
	}
	_, err := os.Stat(stateFile(at, ""))
	if mode == provider.Keep || at.Dir == "" || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	lock, err := takeOver(ctx, at)
	if err != nil {
		return err
	}
	defer lock.Close()
	if mode == provider.Hibernate {
		return nil
	}
	// Go's module cache, for one, is read-only. chmod follows no link on its way.
	_ = exec.CommandContext(ctx, "chmod", "-R", "u+rwX", stateFile(at, "files")).Run()
	return os.RemoveAll(stateFile(at, ""))
}

// stateFile is in the directory that berth leaves to a provider.
func stateFile(at provider.Place, name string) string { return filepath.Join(at.Dir, "provider", name) }

// start runs the guest in a new sandbox, and returns its input and output.
func start(spec provider.Spec) (*os.File, error) {
	args, err := arguments(spec)
	if err != nil {
		return nil, err
	}
	log, err := os.Create(stateFile(spec.Place, "log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC|syscall.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "guest"), os.NewFile(uintptr(pair[1]), "host")
	defer theirs.Close()

	// Without a context, since the guest outlives Provision.
	cmd := exec.Command("bwrap", args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = theirs, theirs, log
	cmd.Env = []string{} // commands would inherit it
	err = cmd.Start()
	if err != nil {
		return nil, errors.Join(err, ours.Close())
	}
	go func() { _ = cmd.Wait() }() // berth learns of the end from the stream
	return ours, nil
}

// arguments describe the sandbox to bwrap.
func arguments(spec provider.Spec) ([]string, error) {
	program, err := guest.Find(runtime.GOARCH, "")
	if err != nil {
		return nil, err
	}
	args := strings.Fields(`--unshare-all --unshare-user --cap-drop ALL --new-session --as-pid-1
		--proc /proc --dev /dev --tmpfs /tmp`)
	for dir := range strings.FieldsSeq(`/usr /bin /sbin /lib /lib64
		/etc/alternatives /etc/group /etc/hosts /etc/ld.so.cache /etc/passwd /etc/ssl/certs`) {
		args = append(args, "--ro-bind-try", dir, dir)
	}
	for _, dir := range spec.Hide {
		if strings.HasPrefix(dir, "/usr/") {
			args = append(args, "--tmpfs", dir)
		}
	}
	// Root, Home and Temp all lie in Dir.
	args = append(args, "--bind", stateFile(spec.Place, "files"), spec.Dir)
	for _, file := range program.Files {
		source, err := filepath.EvalSymlinks(file.Source) // bwrap has another /proc/self
		if err != nil {
			return nil, err
		}
		args = append(args, "--ro-bind", source, filepath.Join(guest.Dir, file.Name))
	}
	return append(args, program.Argv()...), nil
}

// takeOver locks a workspace and ends its sandbox, unless a caller with a higher
// fencing token has been there.
func takeOver(ctx context.Context, at provider.Place) (*flock.Flock, error) {
	err := os.MkdirAll(stateFile(at, "files"), 0o700)
	if err != nil {
		return nil, err
	}
	lock := flock.New(stateFile(at, "lock"))
	_, err = lock.TryLockContext(ctx, 10*time.Millisecond)
	if err != nil {
		return nil, err
	}
	err = raiseFence(at)
	if err == nil {
		err = kill(ctx, at)
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}

func raiseFence(at provider.Place) error {
	file := stateFile(at, "fence")
	text, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if highest, _ := strconv.ParseInt(string(text), 10, 64); highest > at.Fence {
		return fault.New(fault.Fenced, "another berth has taken over this workspace")
	}
	err = os.WriteFile(file+".new", strconv.AppendInt(nil, at.Fence, 10), 0o600)
	if err != nil {
		return err
	}
	return os.Rename(file+".new", file)
}

// kill returns once the sandbox has no process left, whichever berth started it.
// Its processes are the ones that see the sandbox's files at the workspace's path.
func kill(ctx context.Context, at provider.Place) error {
	files, err := os.Stat(stateFile(at, "files"))
	if err != nil {
		return err
	}
	for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
		entries, err := os.ReadDir("/proc")
		found := false
		for _, entry := range entries {
			pid, err := strconv.Atoi(entry.Name())
			if err != nil {
				continue
			}
			// The handle comes first, so that the signal cannot reach a reused id.
			process, _ := os.FindProcess(pid)
			seen, err := os.Stat(filepath.Join("/proc", entry.Name(), "root", at.Dir))
			if err == nil && os.SameFile(seen, files) {
				found = true
				_ = process.Kill()
			}
			_ = process.Release()
		}
		if !found {
			return err
		}
	}
	return fault.New(fault.CleanupUnconfirmed, "the sandbox may still have processes: %w", ctx.Err())
}
