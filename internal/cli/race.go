package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/config"
)

type raceOptions struct {
	agentOptions
	attempts, parallel int
	merge              bool
	how                api.MergeRequest
}

func (a *app) raceCommand() *cobra.Command {
	var o raceOptions
	cmd := a.command(&cobra.Command{
		Use:   "race NAME -- AGENT...",
		Short: "Run an agent in several forks, and keep the best",
		Long: `Fork a workspace, which is made if need be, and run the agent in each fork with
its number in BERTH_ATTEMPT. An attempt passes if it exits with 0 and the
validate commands of berth.toml then do. The smallest change that passes wins;
the other forks are removed, and berth revive brings any of them back.

Ctrl-C saves and keeps every fork. Repeat the command to go on with the race.`,
		Example: `berth race fix -n 4 -- codex exec "make the failing test pass"
berth race fix -n 8 --parallel 2 --timeout 10m --merge -- ./try.sh`,
		PreRunE: func(cmd *cobra.Command, args []string) error {
			if err := config.CheckRace(api.RaceRequest{Attempts: o.attempts, Parallel: o.parallel}); err != nil {
				return usageError{err}
			}
			if !o.merge && o.how != (api.MergeRequest{}) {
				return usage(cmd, "--into, --squash and --message need --merge")
			}
			return o.checkArgs(cmd, args)
		},
		ValidArgsFunction: a.completeNames(inUse),
	}, func(ctx context.Context, args []string) error { return a.runRace(ctx, o, args) })
	o.addFlags(cmd)
	flags := cmd.Flags()
	flags.IntVarP(&o.attempts, "attempts", "n", config.DefaultParallel, "make `N` forks")
	flags.IntVarP(&o.parallel, "parallel", "j", config.DefaultParallel, "run `N` at once")
	flags.BoolVar(&o.merge, "merge", false, "merge the winner")
	flags.StringVar(&o.how.Into, "into", "", "with --merge, merge into the local `BRANCH`")
	flags.BoolVar(&o.how.Squash, "squash", false, "with --merge, add the work as one commit")
	flags.StringVarP(&o.how.Message, "message", "m", "", "with --merge, use `TEXT` for the commits")
	return cmd
}

func (a *app) runRace(ctx context.Context, o raceOptions, args []string) error {
	ws, err := a.prepareForAgent(ctx, o.agentOptions, args, false)
	if err != nil {
		return err
	}
	each := a.execRequest(ws, o.execOptions, args[1:])
	req := api.RaceRequest{
		Argv: each.Argv, Workdir: each.Workdir, Env: each.Env, TimeoutMS: each.TimeoutMS,
		Profile: o.profile, Attempts: o.attempts, Parallel: o.parallel,
	}
	if o.merge {
		req.Merge = &o.how
	}
	result, err := ws.Race(ctx, req)
	if err != nil {
		if ctx.Err() != nil {
			a.note("every fork is kept, with its work; berth ls lists them")
		}
		return err
	}
	if err := a.print(result, func(w io.Writer) { a.describeRace(w, result) }); err != nil {
		return err
	}
	switch {
	case result.MergeError != nil:
		return result.MergeError
	case result.Winner == "":
		a.fail(noWinner(result.Attempts), false)
		return exitStatus(1)
	}
	return nil
}

func (a *app) describeRace(w io.Writer, result api.Race) {
	var rows [][]string
	for _, t := range result.Attempts {
		size, remark := "none", t.Failure
		if t.Files > 0 {
			size = fmt.Sprintf("+%d -%d in %s", t.Added, t.Deleted, english.Plural(t.Files, "file", ""))
		}
		if t.Name == result.Winner {
			remark = "winner"
		}
		took := (time.Duration(t.DurationMS) * time.Millisecond).Round(100 * time.Millisecond)
		rows = append(rows, []string{t.Name, yesOrNo(t.Passed), size, took.String(), remark})
	}
	a.table(w, []string{"ATTEMPT", "PASSED", "DIFF", "TIME", ""}, rows)
	fmt.Fprintln(w)
	if result.Merge != nil {
		for _, r := range result.Merge.Repos {
			fmt.Fprintf(w, "merged %s into %s, now at %s\n", result.Winner, r.Into, short(r.After))
		}
	} else if result.Winner != "" {
		fmt.Fprintf(w, "%s has won\n", result.Winner)
		field(w, "review", "berth diff %s", result.Winner)
		field(w, "land it", "berth merge %s", result.Winner)
	}
	if i := slices.IndexFunc(result.Attempts, func(t api.Attempt) bool { return t.Removed }); i >= 0 {
		fmt.Fprintf(w, "the rest were removed (berth revive %s brings that one back)\n", result.Attempts[i].Name)
	}
}

// noWinner shows the end of what the first attempt to fail printed.
func noWinner(attempts []api.Attempt) *fault.Error {
	i := slices.IndexFunc(attempts, func(t api.Attempt) bool { return !t.Passed })
	t := attempts[max(i, 0)]
	lines := slices.Collect(strings.Lines(t.Output))
	tail := ""
	for _, line := range lines[max(len(lines)-10, 0):] {
		tail += "\n| " + strings.TrimRight(line, "\r\n")
	}
	return fault.New(fault.Internal, "no attempt both changed something and passed").
		WithHint("%s: %s%s", t.Name, cmp.Or(t.Failure, "changed nothing"), tail)
}
