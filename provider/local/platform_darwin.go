package local

import (
	"context"
	"errors"
	"os"
	"os/exec"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/guest/sandbox"
	"github.com/berth/berth/provider"
)

type platform struct{}

func nativeLevels() []string { return []string{sandbox.Seatbelt} }

func systemPaths() []string {
	return []string{
		"/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot/Cryptexes", "/usr", "/bin", "/sbin", "/opt",
		"/Library", "/Applications", "/nix/store", "/private/etc", "/private/var/select", "/private/var/db/timezone",
		"/private/var/db/dyld", "/private/var/db/xcode_select_link",
	}
}

func systemSecrets() []string { return []string{"/Library/Keychains", "/private/etc/master.passwd"} }

func devices() (read, write []string) {
	return []string{"/dev/random", "/dev/urandom"},
		[]string{"/dev/null", "/dev/zero", "/dev/tty", "/dev/fd", "/dev/dtracehelper"}
}

var errNoNamespaces = errors.New("macOS has no namespaces")

func (platform) startInNamespaces(context.Context, *stateDir, *mountPlan) (provider.Instance, error) {
	return provider.Instance{}, errNoNamespaces
}

func mountAndExec(*os.File, bool) error { return errNoNamespaces }

// finishConfinement takes the last steps inside the guest, and tests the result.
func finishConfinement(h *hello) ([]provider.Guarantee, error) {
	if h.Level == sandbox.None {
		return nil, nil
	}
	if err := unix.PtraceDenyAttach(); err != nil {
		return nil, err
	}
	// Every port on the host's loopback interface stays open.
	return []provider.Guarantee{provider.NetworkClosed}, commandCanary(h, func(cmd *exec.Cmd) error {
		return sandbox.Start(cmd, h.Policy)
	})
}
