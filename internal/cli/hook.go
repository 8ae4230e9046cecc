package cli

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/cli/install"
	"github.com/berth/berth/internal/protocol/bridge"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/provider"
)

const maxHookInput = 1 << 20

// hookInput is what Claude Code sends to its worktree hooks.
type hookInput struct {
	Dir  string `json:"cwd"`
	Name string `json:"name"`
	// WorktreeName is Name in some builds.
	WorktreeName string `json:"worktree_name"`
	Path         string `json:"worktree_path"`
}

func (a *app) hookCommand() *cobra.Command {
	events := []string{install.WorktreeCreate, install.WorktreeRemove}
	return a.command(&cobra.Command{
		Use:   "hook EVENT",
		Short: "Answer one of Claude Code's worktree hooks",
		Long: `Answer a hook that berth install claude has registered; its JSON is on stdin.

worktree-create makes a workspace and prints its path. worktree-remove saves
everything in the workspace and removes it, so berth revive brings it back.
Neither puts Claude Code in the sandbox.`,
		Example:           `echo '{"name": "fix"}' | berth hook worktree-create`,
		ValidArgsFunction: oneOf(events...),
		PreRunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case !slices.Contains(events, args[0]):
				return usage(cmd, "the events are %s; not %q", strings.Join(events, " and "), args[0])
			case isTerminal(a.stdin):
				return usage(cmd, "this is for Claude Code to run; it reads the hook's JSON from stdin")
			case a.env.Get(bridge.Variable) != "": // its work would be in the sandbox's home, which is not saved
				return fault.New(fault.Unsupported, "an agent under berth run cannot have worktrees of its own").
					WithHint("work in this workspace, which is one")
			case a.remote():
				return fault.New(fault.Unsupported,
					"a worktree hook needs a directory on this machine, and BERTH_SERVER is set").WithHint("unset it")
			}
			return nil
		},
	}, func(ctx context.Context, args []string) error {
		var in hookInput
		data, err := io.ReadAll(io.LimitReader(a.stdin, maxHookInput))
		if err == nil {
			err = json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &in)
		}
		if err != nil {
			return badHookInput("is not a JSON object of at most 1 MiB: " + err.Error())
		}
		if args[0] == install.WorktreeCreate {
			return a.createWorktree(ctx, in)
		}
		return a.removeWorktree(ctx, in)
	})
}

func badHookInput(problem string) error {
	return fault.New(fault.Invalid, "the hook's input %s", problem).WithHint("berth hook --help has an example")
}

func (a *app) createWorktree(ctx context.Context, in hookInput) error {
	name := strings.TrimSpace(cmp.Or(in.Name, in.WorktreeName))
	if name == "" {
		return badHookInput("has no name")
	}
	if record.CheckName(name) != nil { // the digest keeps a/b and a-b apart
		digest, stem := sha256.Sum256([]byte(name)), record.NameFrom(name, "worktree")
		name = fmt.Sprintf("%.50s-%x", stem, digest[:3])
	}
	a.chdir = cmp.Or(in.Dir, a.chdir)
	// Claude Code works on the files from outside, so they have to be here.
	ws, _, err := a.findOrCreate(ctx, api.CreateRequest{Name: name, Provider: provider.Local}, false)
	if err != nil {
		return err
	}
	w := ws.Seen()
	if !w.Ready { // the agent may be just the one to repair it
		a.note("%s is not ready; berth ready %[1]s says why", w.Name)
	}
	// While a sandbox without mounts of its own runs, the tree's .git leads to the
	// private git directory.
	sharesMounts := slices.Contains(w.Lacks, string(provider.OwnMounts))
	if sharesMounts && !slices.Contains(w.Lacks, string(provider.WritesConfined)) {
		if err := ws.Stop(ctx); err != nil {
			return err
		}
	}
	if a.json {
		return a.printJSON(w)
	}
	_, err = fmt.Fprintln(a.output(), w.Path)
	return err
}

func (a *app) removeWorktree(ctx context.Context, in hookInput) error {
	if !filepath.IsAbs(in.Path) {
		return badHookInput("has no absolute worktree_path")
	}
	c, err := a.client(ctx)
	if err != nil {
		return err
	}
	ws, err := c.Find(ctx, in.Path, "")
	path, _ := filepath.EvalSymlinks(in.Path)
	subdirectory := err == nil && ws.Path() != cmp.Or(path, filepath.Clean(in.Path))
	if subdirectory || fault.Is(err, fault.NotFound) || fault.Is(err, fault.Invalid) {
		return a.printf(struct{}{}, "%s is not a berth workspace, so it stays", oneLine(in.Path))
	} else if err != nil {
		return err
	}
	// Claude Code still stands in the tree. Only a program that is writing there
	// keeps the workspace, as does anything that cannot be saved.
	ctx = client.WithEnv(ctx, append(slices.Clip(a.env), "PWD="+ws.Path()))
	allow := []string{string(fault.Dirty), string(fault.Mismatched), string(fault.Missing)}
	return a.runRm(ctx, ws, api.RemoveRequest{Allow: allow})
}
