package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/config/profile"
)

func (a *app) profileCommand() *cobra.Command {
	var confirm, revoke bool
	cmd := a.clientCommand(&cobra.Command{
		Use:   "profile AGENT",
		Short: "Show or confirm what an agent gets of yours",
		Long: `Show the hosts, variables and files that berth run and berth race give an agent.
You confirm that once, and again only if it grows. [run.AGENT] in config.toml
changes a profile or adds one.`,
		Example: `berth profile claude
berth profile codex --confirm`,
		ValidArgsFunction: oneOf(profile.Names()...),
	}, func(ctx context.Context, c *client.Client, args []string) error {
		req := api.ProfileRequest{Name: args[0]}
		if revoke {
			if err := c.RevokeProfile(ctx, req); err != nil {
				return err
			}
		}
		p, err := c.Profile(ctx, req)
		if err == nil && confirm {
			p.Confirmed, err = true, c.ConfirmProfile(ctx, p)
		}
		if err != nil {
			return err
		}
		return a.print(p, func(w io.Writer) {
			describeProfile(w, p)
			field(w, "confirmed", "%s", yesOrNo(p.Confirmed))
		})
	})
	cmd.Flags().BoolVar(&confirm, "confirm", false, "agree to it")
	cmd.Flags().BoolVar(&revoke, "revoke", false, "withdraw your agreement")
	cmd.MarkFlagsMutuallyExclusive("confirm", "revoke")
	return cmd
}

func describeProfile(w io.Writer, p api.Profile) {
	fmt.Fprintf(w, "%s, and every command that it runs in the sandbox, gets:\n", oneLine(p.Name))
	list := func(name string, values []string, remark string) {
		if len(values) > 0 {
			field(w, name, "%s%s", strings.Join(values, ", "), remark)
		}
	}
	list("hosts", p.Hosts, "")
	list("ports", numerals(p.HostPorts), " of your localhost")
	list("variables", p.Env, "")
	if p.Renew {
		list("login", p.Login, " (a readable copy; tokens that it renews are written back)")
	} else {
		list("login", p.Login, " (a readable copy)")
	}
	list("settings", byFolder(p.Settings), " (copies, with the scripts that they name)")
}

// byFolder writes neighbours as a shell would: ~/.tool/{a,b}.
func byFolder(paths []string) (short []string) {
	for len(paths) > 0 {
		dir := path.Dir(paths[0])
		var names []string
		for len(paths) > 0 && path.Dir(paths[0]) == dir {
			names, paths = append(names, path.Base(paths[0])), paths[1:]
		}
		if len(names) == 1 {
			short = append(short, dir+"/"+names[0])
		} else {
			short = append(short, dir+"/{"+strings.Join(names, ",")+"}")
		}
	}
	return short
}

// agentOptions are the flags of the commands that start agents.
type agentOptions struct {
	execOptions
	teardown api.TeardownMode
	create   api.CreateRequest
	profile  string
	yes      bool
	resume   bool
}

func (o *agentOptions) addFlags(cmd *cobra.Command) {
	o.addDirAndEnvFlags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&o.profile, "profile", "", "use the profile of `AGENT` instead of the program's")
	flags.BoolVarP(&o.yes, "yes", "y", false, "confirm the profile without asking")
	flags.DurationVar(&o.timeout, "timeout", 0, "terminate the agent after `DURATION`")
	flags.StringVar(&o.create.From, "from", "", "start a new workspace from `REF` instead of HEAD")
	flags.BoolVar(&o.create.Dirty, "dirty", false, "start a new workspace from your uncommitted work")
	flags.StringVar(&o.create.Provider, "provider", "", "run a new workspace on `KIND`")
}

// confirmProfile has the operator agree to an agent's profile, unless they have.
func (a *app) confirmProfile(ctx context.Context, o agentOptions, program string) error {
	c, _, err := a.repository(ctx)
	if err != nil {
		return err
	}
	p, err := c.Profile(ctx, api.ProfileRequest{Name: cmp.Or(o.profile, profile.Of(program))})
	if o.profile == "" && fault.Is(err, fault.NotFound) {
		return nil
	}
	if err != nil || p.Confirmed {
		return err
	}
	var shown strings.Builder
	describeProfile(&shown, p)
	agreed := o.yes
	switch {
	case agreed:
		a.note("%s", strings.TrimSpace(shown.String()))
	case a.interactive():
		agreed, err = a.confirm(ctx, shown.String()+"Allow that, now and from now on?")
		if err != nil {
			return err
		}
		a.progress.start()
		shown.Reset()
	}
	if !agreed {
		return fault.New(fault.Untrusted, "the profile %s has not been confirmed; nothing was started", p.Name).
			WithHint("%sto agree, add --yes; to change it, see [run.%s] in config.toml", shown.String(), p.Name)
	}
	return c.ConfirmProfile(ctx, p)
}
