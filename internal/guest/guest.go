// Package guest is berth inside the sandbox. It answers the host's calls: every
// file operation, and every process that is started in a workspace.
//
// A guest has its process to itself, and reaps every child of it. So nothing in
// a guest may use [os/exec.Cmd.Wait] or Run: it would lose the exit status.
package guest

import (
	"context"
	"io"
	"reflect"

	"github.com/berth/berth/internal/guest/sandbox"
	"github.com/berth/berth/internal/protocol/wire"
)

// Options say where a guest finds itself.
type Options struct {
	// Root holds the workspace's trees.
	Root string
	// Level is the sandbox level that is enforced.
	Level string
	// Base confines every command, helpers included.
	Base sandbox.Policy
	// Self, if set, is the command line by which commands can run this program.
	// Otherwise those that need it are given a copy.
	Self []string
	// NextOwner, if set, waits for the stream of an owner that has the ticket.
	NextOwner func(context.Context, wire.Ticket) (io.ReadWriteCloser, error)

	// inside is what absolute names and links call Root, if that is another path.
	inside string
}

// Serve answers calls until the context or the last owner's stream ends, and then ends
// every process that was started. It takes over the process's signals and children,
// so call it once, and exit when it returns.
func Serve(ctx context.Context, stream io.ReadWriteCloser, options Options) error {
	jobs, err := newReaper()
	if err != nil {
		return err
	}
	defer jobs.shutDown()
	return newServer(options, jobs).serve(ctx, stream)
}

// Version is [wire.Server.Version] for the guests of this build.
func Version(further ...reflect.Type) string {
	return newServer(Options{}, nil).server.Version(further...)
}

func newServer(options Options, jobs *reaper) *succession {
	s := &wire.Server{}
	registerFiles(s, options)
	registerGit(s, lockSweeper{root: options.Root, jobs: jobs})
	listeners := registerNet(s, options)
	registerProgram(s, options)
	registerScans(s, options)
	registerTools(s, options)
	registerWatch(s, options)
	commands := registerProcesses(s, options, jobs)
	registerPause(s, options.Root, jobs)
	registerLoad(s, options.Root, jobs)
	owners := &succession{server: s, options: options, commands: commands, listeners: listeners}
	owners.register()
	return owners
}
