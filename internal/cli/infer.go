package cli

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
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
	listAccess(out, t.Withheld)
	for _, note := range p.Notes {
		field(out, "note", "%s", note)
	}
}
