package ready

import (
	"context"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/shellword"
	"github.com/berth/berth/internal/config/contract"
	"github.com/berth/berth/internal/config/infer"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/workspace"
)

// demand is what a repository asks for, and how that came about.
type demand struct {
	contract  contract.Contract
	inference api.Inference
	proposal  *api.Proposal
}

// demandOf records a request's word on inference, and reads the contract that a
// checkout then has, or would have.
func demandOf(
	ctx context.Context, rs workspace.Records, tenant string, source git.Repo, req api.TrustRequest,
) (d demand, err error) {
	if req.Revoke {
		err = rs.Answer(ctx, tenant, source, api.InferenceUnanswered)
	}
	if err == nil {
		d.inference, err = rs.Inference(ctx, tenant, source)
	}
	switch {
	case err != nil:
		return d, err
	case req.Infer == "":
	case d.inference == "":
		return d, nothingToInfer()
	case req.Infer == api.InferencePropose:
		return d, d.propose(ctx, source)
	case req.Infer == api.InferenceAccept || req.Infer == api.InferenceDecline:
		d.inference = req.Infer
		err = rs.Answer(ctx, tenant, source, req.Infer)
	default:
		err = fault.New(fault.Invalid, "infer cannot be %.40q", req.Infer).WithHint("use propose, accept or decline")
	}
	if err != nil {
		return d, err
	}
	c, err := rs.ContractOf(ctx, tenant, source, "HEAD")
	d.contract = c
	return d, err
}

func nothingToInfer() error {
	return fault.New(fault.Invalid, "there is nothing to infer: that takes a checkout of yours "+
		"with a committed manifest and no %s", contract.FileName).
		WithHint("berth init --print shows what berth finds")
}

func (d *demand) propose(ctx context.Context, source git.Repo) error {
	draft, err := workspace.Infer(ctx, source, infer.Basis{})
	if err != nil {
		return err
	}
	if len(draft.Sources) == 0 {
		return nothingToInfer()
	}
	line := func(c contract.Command) string {
		if c.Dir == "" {
			return c.Run
		}
		return "cd " + shellword.Quote(c.Dir) + " && " + c.Run
	}
	c := draft.Contract
	d.contract, d.proposal = c, &api.Proposal{Sources: draft.Sources, Validate: c.Validate, Notes: draft.Notes}
	for _, step := range c.Setup {
		d.proposal.Setup = append(d.proposal.Setup, line(step.Command))
	}
	for _, check := range c.Checks {
		d.proposal.Checks = append(d.proposal.Checks, line(check))
	}
	return nil
}
