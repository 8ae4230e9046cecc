package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/guest/sandbox"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/provider"
)

type platform struct {
	once sync.Once
	// idmap is set when root can make mapped mounts.
	idmap *os.File
}

// nativeLevels are this system's, strongest first.
func nativeLevels() []string { return []string{sandbox.Namespaces, sandbox.Landlock} }

func systemPaths() []string {
	return []string{
		"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/sys",
		"/snap", "/nix/store", "/nix/var/nix/profiles", "/gnu/store", "/run/current-system",
		"/home/linuxbrew/.linuxbrew",
		"/var/cache/fontconfig", "/var/lib/ca-certificates", "/var/lib/dpkg",
	}
}

// systemSecrets are what root could read in the system paths without any capability.
func systemSecrets() []string {
	if os.Geteuid() != 0 {
		return nil
	}
	secrets := []string{"/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/krb5.keytab"}
	for _, pattern := range []string{"/etc/ssh/*_key", "/etc/ssl/private/*", "/etc/pki/tls/private/*"} {
		found, _ := filepath.Glob(pattern)
		secrets = append(secrets, found...)
	}
	return secrets
}

// devices are the host's own, for a level that cannot mount new ones.
func devices() (read, write []string) {
	return []string{"/proc"}, []string{
		"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx",
		"/dev/pts", "/dev/shm",
	}
}

func (l *platform) startInNamespaces(ctx context.Context, state *stateDir, plan *mountPlan) (provider.Instance, error) {
	l.once.Do(func() {
		if idle, err := selfCommand(stageIdle); err == nil && os.Geteuid() == 0 {
			l.idmap, _ = sandbox.IDMap(idle)
		}
	})
	instance, err := startUnshared(ctx, state, plan, l.idmap)
	// A mapping takes the real root, and a file system that can be mapped.
	if l.idmap != nil && fault.Is(err, fault.SandboxUnavailable) {
		return startUnshared(ctx, state, plan, nil)
	}
	return instance, err
}

// startUnshared starts the process that builds the mounts and then becomes the guest.
func startUnshared(ctx context.Context, state *stateDir, plan *mountPlan, idmap *os.File) (provider.Instance, error) {
	stage := stageMount
	if idmap != nil {
		stage = stageMountMapped
	}
	run, err := newLaunch(state, plan.spec, sandbox.Namespaces, stage)
	if err != nil {
		return provider.Instance{}, err
	}
	sandbox.Unshare(run.cmd, idmap != nil)
	if idmap != nil {
		run.cmd.ExtraFiles = []*os.File{idmap}
	}
	for _, dir := range []string{stageDir, spareTemp} {
		if err := os.MkdirAll(state.path(dir), 0o700); err != nil {
			return provider.Instance{}, err
		}
	}
	if plan.spec.Visitor {
		// Two overlays cannot share an upper layer.
		_ = os.Mkdir(state.path(visitorsDir), 0o700)
		run.scratch, err = os.MkdirTemp(state.path(visitorsDir), "")
		if err != nil {
			return provider.Instance{}, err
		}
	}
	rootFS, temp, mountedAt := plan.rootFS(state, run.scratch)
	run.hello.Root, run.mountedAt = cmp.Or(mountedAt, run.hello.Root), mountedAt
	run.rootFS, run.env = &rootFS, plan.environment(temp, true)
	return run.start(ctx)
}

// mountAndExec returns only if it fails.
func mountAndExec(owner *os.File, mapped bool) error {
	if os.Getpid() != 1 {
		return errors.New("the guest is not in new namespaces")
	}
	if err := sandbox.RaiseLoopback(); err != nil {
		return fmt.Errorf("raising the loopback interface: %w", err)
	}
	rootFS, err := wire.Receive[sandbox.RootFS](owner)
	if err != nil {
		return err
	}
	if err := closeOnExec(); err != nil {
		return err
	}
	idmap := -1
	if mapped {
		idmap = idmapFD
	}
	return rootFS.Exec([]string{guestName, stageServe}, idmap)
}

// closeOnExec keeps out of the sandbox any descriptor that the embedding
// program has left open to its children.
func closeOnExec() error {
	return unix.CloseRange(streamFD+1, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC)
}

// finishConfinement takes the last steps inside the guest, and tests the result.
func finishConfinement(h *hello) (lacks []provider.Guarantee, err error) {
	if h.Level == sandbox.None {
		return nil, nil
	}
	err = errors.Join(
		unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0), closeOnExec(),
		sandbox.Unprivileged(), sandbox.Filtered(), canary(h),
	)
	if err != nil || h.Level == sandbox.Namespaces {
		return nil, err
	}
	closed, err := h.Policy.Supervise(h.Forbidden)
	if !closed.Files {
		lacks = append(lacks, provider.WritesConfined)
	}
	if !closed.Network {
		lacks = append(lacks, provider.NetworkClosed)
	}
	return lacks, err
}
