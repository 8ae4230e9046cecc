package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/berth/berth/internal/guest"
	"github.com/berth/berth/internal/guest/sandbox"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/provider"
)

// A copy of the program is a guest when its arguments are guestName and a stage.
const (
	guestName = sandbox.LocalGuest

	stageIdle        = "idle"         // holds a new user namespace open
	stageMount       = "mount"        // builds the mounts, then executes stageServe
	stageMountMapped = "mount-mapped" // the same as the real root, with an id map
	stageServe       = "serve"

	streamFD = 3
	idmapFD  = 4
)

// hello tells a guest its directories and its confinement.
type hello struct {
	Root, Temp string
	Level      string
	Policy     sandbox.Policy
	Mark       string
	// Forbidden is a file on the host that the canary must fail to reach.
	Forbidden string
}

// reply is the guest's answer. No command has run yet, so it can be trusted.
type reply struct {
	Failure string
	Lacks   []provider.Guarantee
}

//nolint:gochecknoinits // the one way to take over a copy of a program whose main is not ours
func init() {
	if len(os.Args) > 1 && os.Args[0] == sandbox.HideProgram {
		fmt.Fprintln(os.Stderr, "berth: the command was not run, because the paths that rules deny could not be "+
			"hidden from it:", sandbox.RunHide())
		os.Exit(126)
	}
	if len(os.Args) != 2 || os.Args[0] != guestName {
		return
	}
	if err := runStage(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func runStage(stage string) error {
	if stage == stageIdle {
		_, err := io.Copy(io.Discard, os.Stdin)
		return err
	}
	file := os.NewFile(streamFD, "owner")
	if stage != stageServe {
		err := mountAndExec(file, stage == stageMountMapped)
		return errors.Join(err, wire.Send(file, reply{Failure: err.Error()}))
	}
	owner, err := net.FileConn(file)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	h, err := wire.Receive[hello](owner)
	if err != nil {
		return err
	}
	lacks, err := finishConfinement(&h)
	if err != nil {
		return errors.Join(err, wire.Send(owner, reply{Failure: err.Error()}))
	}
	if err := wire.Send(owner, reply{Lacks: lacks}); err != nil {
		return err
	}
	return guest.Serve(context.Background(), owner, guest.Options{Root: h.Root, Level: h.Level, Base: h.Policy})
}

// canary fails unless this process is held out of the host's files and can
// use its own.
func canary(h *hello) error {
	for _, flag := range []int{os.O_RDONLY, os.O_WRONLY} {
		if file, err := os.OpenFile(h.Forbidden, flag, 0); err == nil {
			return errors.Join(fmt.Errorf("the canary could open %s", h.Forbidden), file.Close())
		}
	}
	file, err := os.CreateTemp(h.Temp, "canary")
	if err != nil {
		return fmt.Errorf("the canary cannot write in the sandbox: %w", err)
	}
	return errors.Join(file.Close(), os.Remove(file.Name()))
}

// commandCanary is the canary for a level that confines each command and not
// the guest. start must run the command under the level's policy.
func commandCanary(h *hello, start func(*exec.Cmd) error) error {
	const script = `: > "$1" && rm "$1" || exit 3; (: < "$2") && exit 4; (: >> "$2") && exit 4; exit 42`
	cmd := exec.Command("/bin/sh", "-c", script, "canary", filepath.Join(h.Temp, "canary"+h.Mark), h.Forbidden)
	cmd.Env = []string{"PATH=/usr/bin:/bin"}
	if err := start(cmd); err != nil {
		return err
	}
	// Only the script's last line gives 42: a launcher that ran nothing does not.
	switch err := cmd.Wait(); cmd.ProcessState.ExitCode() {
	case 42:
		return nil
	case 4:
		return fmt.Errorf("the canary could open %s", h.Forbidden)
	default:
		return errors.Join(errors.New("the canary cannot run or write in the sandbox"), err)
	}
}
