package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/config/profile"
)

// resumeFlag is run's --resume. Unless it is given, a user at a terminal is asked.
type resumeFlag struct {
	cmd *cobra.Command
	yes bool
}

func (f *resumeFlag) add(cmd *cobra.Command) {
	f.cmd = cmd
	cmd.Flags().BoolVar(&f.yes, "resume", false, "go on with its last conversation; =false asks nothing")
}

// wantsResume takes the profile that was asked for, if any, and the agent's command line.
func (a *app) wantsResume(
	ctx context.Context, f resumeFlag, w api.Workspace, name string, argv []string,
) (bool, error) {
	name = cmp.Or(name, profile.Of(argv[0]))
	i := slices.IndexFunc(w.Conversations, func(c api.Conversation) bool { return c.Profile == name })
	running := w.Agent != nil && w.Agent.State != api.AgentExited && profile.Of(w.Agent.Program) == name
	if f.cmd.Flags().Changed("resume") || i < 0 || running || !a.interactive() || !profile.OffersResume(name, argv) {
		return f.yes, nil
	}
	return a.confirm(ctx, fmt.Sprintf("%s last had a prompt in %s %s ago. Resume that conversation?",
		name, w.Name, age(w.Conversations[i].Time)))
}
