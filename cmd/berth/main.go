// Command berth gives each task of a coding agent a git worktree that is ready
// to run, sandboxed and undoable. Run berth --help for its commands.
package main

import (
	"context"
	"os"

	"github.com/berth/berth/internal/cli"
)

func main() {
	os.Exit(cli.Run(context.Background(), cli.Process{
		Args: os.Args[1:], Env: os.Environ(), Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
	}))
}
