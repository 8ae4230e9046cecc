package cli

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/explain"
)

func (a *app) trustCommand() *cobra.Command {
	var (
		req        api.TrustRequest
		yes, infer bool
	)
	cmd := a.command(&cobra.Command{
		Use:   "trust",
		Short: "Grant the secrets, hosts and paths that berth.toml asks for",
		Long: `Show what the repository's berth.toml asks for beyond the ordinary sandbox, and
remember your answer. Everything that runs in its workspaces gets what you
grant, agents included. Asking for more needs your trust again.

With --infer, a repository that has no berth.toml gets a contract inferred from
its lock files and manifests. Nothing is written to your checkout.

With --remotes, git in the repository's workspaces can fetch from its remotes,
and push the workspace's own branch as berth push does. berth does both for it
with your credentials, which stay outside the sandbox.`,
		Example: "berth trust\nberth trust --yes\nberth trust --infer\nberth trust --remotes\nberth trust --revoke",
	}, func(ctx context.Context, _ []string) error {
		c, dir, err := a.repository(ctx)
		if err != nil {
			return err
		}
		req.Dir = dir
		if req.Revoke || req.Remotes {
			result, err := c.Trust(ctx, req)
			switch {
			case err != nil:
				return err
			case result.Remotes:
				return a.printf(result, "git in this repository's workspaces can fetch, and push their own branches")
			case req.Remotes:
				return a.printf(result, "git in this repository's workspaces gets only what you have fetched")
			}
			return a.printf(result, "nothing is granted to this repository now")
		}
		if infer {
			result, err := a.askInference(ctx, c, dir, yes)
			if err != nil {
				return err
			}
			if result.Inference == api.InferenceDecline {
				return a.printf(result, "new workspaces get no contract")
			}
			return a.printf(result, "new workspaces get that contract; for one that exists: berth ready NAME --reload")
		}
		result, err := a.askTrust(ctx, c, req, yes)
		if err != nil {
			return err
		}
		if explain.Access(result.Asked) == "" && !result.Remotes {
			return a.printf(result, "%s asks for nothing that needs your trust", asker(result))
		}
		return a.print(result, func(out io.Writer) {
			fmt.Fprintln(out, "this repository is trusted with")
			listAccess(out, result.Asked, result.Secrets)
			if result.Remotes {
				field(out, "git", "its remotes, to fetch and to push a workspace's own branch")
			}
		})
	})
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "grant it without asking")
	cmd.Flags().BoolVar(&req.Revoke, "revoke", false, "withdraw all that the repository has been granted")
	cmd.Flags().BoolVar(&infer, "infer", false, "use a contract inferred from lock files and manifests")
	cmd.Flags().BoolVar(&req.Remotes, "remotes", false, "let git inside fetch, and push its own branch")
	cmd.MarkFlagsMutuallyExclusive("infer", "remotes")
	cmd.MarkFlagsMutuallyExclusive("yes", "revoke")
	cmd.MarkFlagsMutuallyExclusive("infer", "revoke")
	return cmd
}

// askTrust has the user grant what is withheld, and fails with untrusted if
// they do not. It grants exactly what it showed.
func (a *app) askTrust(ctx context.Context, c *client.Client, req api.TrustRequest, yes bool) (api.Trust, error) {
	result, err := c.Trust(ctx, req)
	if err != nil || result.Trusted {
		return result, err
	}
	a.noteLogins(req.Dir, result.Withheld)
	if !yes && a.interactive() {
		var question strings.Builder
		fmt.Fprintln(&question, asker(result), "asks for")
		listAccess(&question, result.Withheld, result.Secrets)
		yes, err = a.confirm(ctx, question.String()+"Grant this?")
		if err != nil {
			return result, err
		}
	}
	if !yes {
		for _, name := range result.Withheld.Secrets {
			a.note("%s would be %s", name, describeUse(name, result.Secrets[name]))
		}
		return result, fault.New(fault.Untrusted, "%s asks for %s; nothing was granted", asker(result),
			explain.Access(result.Withheld)).WithHint("to grant it: berth trust --yes")
	}
	req.Grant = result.Withheld
	return c.Trust(ctx, req)
}

func listAccess(out io.Writer, access api.Access, uses map[string]api.SecretUse) {
	for _, name := range access.Secrets {
		field(out, "secret", "%s (%s)", name, describeUse(name, uses[name]))
	}
	names := []string{"host", "host port", "read", "write"}
	ports := numerals(access.HostPorts)
	for i, values := range [][]string{access.Hosts, ports, access.Read, access.Write} {
		for _, value := range values {
			field(out, names[i], "%s", value)
		}
	}
}

func describeUse(name string, use api.SecretUse) string {
	who := "every command"
	if use.SetupOnly {
		who = "set-up steps only"
	}
	if len(use.Hosts) > 0 {
		return fmt.Sprintf("a placeholder for %s; the value goes only to %s", who, strings.Join(use.Hosts, ", "))
	}
	return fmt.Sprintf("visible to %s; to hide it, give [secrets.%s] hosts in config.toml", who, name)
}

func asker(t api.Trust) string {
	if t.Inference == api.InferenceAccept {
		return "the inferred contract"
	}
	return "berth.toml"
}
