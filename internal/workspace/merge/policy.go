package merge

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/config/contract"
	"github.com/berth/berth/internal/config/tomlfile"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/prepare/verdict"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace"
)

// policy decides which contract a merged tree has to pass.
type policy struct {
	// users is the contract of the target as the user has it.
	users contract.Contract
	// file is the one in the target's commit.
	file []byte
	// off means that nothing is validated.
	off bool
}

// trial is some commits to validate, one for each of like's repositories.
type trial struct {
	like           record.Workspace
	commits, trees []string
	contract       contract.Contract
	// amended says that the work has had a hand in the contract.
	amended bool
}

func (t trial) subject() verdict.Subject { return verdict.Of(t.like, t.trees, t.contract) }

// policy reads the contract that the target has now. The first link is merged onto it.
func (q *queue) policy(ctx context.Context, first *link) (p policy, err error) {
	repo, tip := first.workOf(first.w.Repos[0]).Worktree.Repo, first.merges[0].Before
	p.off = q.req.NoValidate
	p.users, err = q.usersContract(ctx, first.w, first.into[0], tip)
	if p.off && err != nil {
		p.users, err = first.w.Contract, nil // only hooks will run under it
	}
	if err != nil || p.off {
		return p, err
	}
	q.demanded = union(q.demanded, p.users.Validate)
	p.users.Validate = union(p.users.Validate, q.demanded)
	p.file, err = contractFile(ctx, repo, tip)
	return p, err
}

// usersContract is in the checkout that holds the target, else in the target's
// commit. Where neither has one, it is the one that the workspace was given.
func (q *queue) usersContract(ctx context.Context, w record.Workspace, branch, tip string) (contract.Contract, error) {
	repo := w.Repos[0].Git
	checkout, found, err := repo.CheckoutOf(ctx, branch)
	if err != nil {
		return contract.Contract{}, err
	}
	if !found {
		checkout = git.Repo{CommonDir: repo.CommonDir, GitDir: repo.CommonDir, Format: repo.Format}
	}
	c, err := q.m.Records.ContractOf(ctx, w.Tenant, checkout, tip)
	if err == nil && c.Digest() == "" {
		return w.Contract, nil
	}
	return c, err
}

// trial gives a link its contract, or refuses it.
func (p policy) trial(m *workspace.Manager, l *link) (trial, error) {
	t := trial{like: l.w, commits: l.tips(), trees: l.trees(), contract: p.users}
	if p.off {
		t.contract.Validate = nil
		return t, nil
	}
	if l.contractFile == nil || bytes.Equal(l.contractFile, p.file) {
		return t, nil
	}
	merged, err := parseContract(l.contractFile)
	if err != nil {
		return t, err
	}
	t.contract = amend(p.users, merged)
	t.amended = t.contract.Digest() != p.users.Digest()
	for _, s := range t.contract.Services {
		known := func(users contract.Service) bool { return users.Image == s.Image }
		pulled := s.Image != "" && len(t.contract.Validate) > 0 && m.Capabilities(l.w).Images
		if pulled && !slices.ContainsFunc(p.users.Services, known) {
			return t, fault.New(fault.Untrusted,
				"%s names the image %q, which the %s of %s does not; nothing was merged",
				l.w.Name, s.Image, contract.FileName, l.into[0]).
				WithHint("if you trust it, commit that service on %s yourself, then repeat the command", l.into[0])
		}
	}
	return t, nil
}

// amend returns the contract for work that has changed the user's. The work says
// how its tree is set up, and may add to the validation. It can take nothing away
// from that, and gains no access, no file of the user's and no other image.
func amend(users, merged contract.Contract) contract.Contract {
	c := users
	c.Inferred = false
	c.Setup, c.Services, c.Data, c.Checks = merged.Setup, merged.Services, merged.Data, merged.Checks
	c.Validate = union(users.Validate, merged.Validate)
	c.ValidateTimeout = cmp.Or(users.ValidateTimeout, merged.ValidateTimeout)
	if len(merged.Env) > 0 {
		c.Env = maps.Clone(merged.Env)
		maps.Copy(c.Env, users.Env)
	}
	return c
}

// union keeps the order, and whatever the first list repeats.
func union(first, second []string) []string {
	all := slices.Clone(first)
	for _, line := range second {
		if !slices.Contains(first, line) {
			all = append(all, line)
		}
	}
	return all
}

// contractFile is nil for a commit that has none.
func contractFile(ctx context.Context, repo git.Repo, commit string) ([]byte, error) {
	text, err := repo.ReadFile(ctx, commit, contract.FileName)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return text, err
}

func parseContract(text []byte) (contract.Contract, error) {
	return contract.Parse(tomlfile.File{Name: contract.FileName, Text: text})
}
