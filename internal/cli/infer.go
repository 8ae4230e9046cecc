package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/explain"
)

// offerInference asks, once for a repository that has a project and no contract, whether
// to infer one. Only the user's interrupt stops the command that asks.
func (a *app) offerInference(ctx context.Context, c *client.Client, dir string) error {
	if !a.interactive() {
		return nil
	}
	// Whatever is wrong with the repository, the command itself says next.
	if standing, _ := c.Trust(ctx, api.TrustRequest{Dir: dir}); standing.Inference != api.InferenceUnanswered {
		return nil
	}
	defer a.progress.start()
	result, err := a.askInference(ctx, c, dir, false)
	switch {
	case ctx.Err() != nil:
		return err
	case err != nil:
		a.note("no contract was inferred: %v", err)
	case result.Inference == api.InferenceDecline:
		a.note("berth will not ask again for this repository")
	}
	return nil
}

// askInference shows the contract that would be inferred, and records the user's answer.
// It grants exactly what it showed.
func (a *app) askInference(ctx context.Context, c *client.Client, dir string, yes bool) (api.Trust, error) {
	proposed, err := c.Trust(ctx, api.TrustRequest{Dir: dir, Infer: api.InferencePropose})
	if err != nil {
		return proposed, err
	}
	var shown strings.Builder
	describeProposal(&shown, proposed)
	switch {
	case yes:
		a.note("%s", strings.TrimSpace(shown.String()))
	case a.interactive():
		yes, err = a.confirm(ctx, shown.String()+"Do that in this repository's workspaces?")
		if err != nil {
			return proposed, err
		}
	default:
		return proposed, fault.New(fault.Untrusted, "the inferred contract has not been accepted; nothing was granted").
			WithHint("%sto accept it: berth trust --infer --yes", shown.String())
	}
	if !yes {
		return c.Trust(ctx, api.TrustRequest{Dir: dir, Infer: api.InferenceDecline})
	}
	return c.Trust(ctx, api.TrustRequest{Dir: dir, Infer: api.InferenceAccept, Grant: proposed.Withheld})
}

func describeProposal(out io.Writer, t api.Trust) {
	p := t.Proposal
	fmt.Fprintf(out, "There is no berth.toml. From %s, berth infers\n", oneLine(few(p.Sources)))
	names := []string{"set-up", "check", "validate"}
	for i, lines := range [][]string{p.Setup, p.Checks, p.Validate} {
		for _, line := range lines {
			field(out, names[i], "%s", line)
		}
	}
	listAccess(out, t.Withheld, t.Secrets)
	for _, note := range p.Notes {
		field(out, "note", "%s", note)
	}
}

// createAllowing makes a workspace. Some hosts, such as a registry's file host, are known
// only once set-up has been blocked from them; on a terminal it offers to allow those for
// the repository, and goes on.
func (a *app) createAllowing(ctx context.Context, c *client.Client, req api.CreateRequest) (*client.Workspace, error) {
	var offered []string
	for {
		ws, err := c.Create(ctx, req) // a repeat proves the workspace again
		if err != nil || !a.interactive() {
			return ws, err
		}
		hosts := slices.DeleteFunc(blockedInSetUp(ws.Seen()), func(h string) bool {
			return slices.Contains(offered, h)
		})
		if len(hosts) == 0 {
			return ws, nil
		}
		offered = append(offered, hosts...)
		var question strings.Builder
		fmt.Fprintln(&question, "Set-up failed, and the sandbox had blocked")
		listAccess(&question, api.Access{Hosts: hosts}, nil)
		yes, err := a.confirm(ctx, question.String()+"Allow that in this repository's workspaces, and try again?")
		if err != nil || !yes {
			return ws, err
		}
		a.progress.start()
		if _, err := c.Allow(ctx, api.AllowRequest{Dir: req.Dir, Hosts: hosts}); err != nil {
			return ws, err
		}
	}
}

// blockedInSetUp returns nothing where berth trust has to come first.
func blockedInSetUp(w api.Workspace) []string {
	if w.Readiness == nil || explain.Access(w.Withheld) != "" {
		return nil
	}
	for _, step := range w.Readiness.Steps {
		if step.Phase == api.PhaseSetup && step.ExitCode != 0 {
			return slices.Clone(step.Blocked)
		}
	}
	return nil
}
