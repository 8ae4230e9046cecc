package create

import (
	"cmp"
	"context"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/giturl"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace"
)

// checkSource refuses a request that does not say in one way what to start from.
func checkSource(req api.CreateRequest) error {
	checkouts := len(req.Repos)+len(req.Starts) > 0 || req.Dirty
	if req.Empty && (checkouts || req.URL+req.From+req.Branch != "" || req.PR != 0) {
		return fault.New(fault.Invalid, "an empty workspace has no repository, branch or commit to start from").
			WithHint("leave out --empty, or those options")
	}
	if req.URL == "" {
		return nil
	}
	if checkouts {
		return fault.New(fault.Invalid, "a workspace from a URL has that one repository, and no checkout").
			WithHint("leave out --repo and --dirty")
	}
	if _, err := giturl.Parse(req.URL); err != nil {
		return fault.New(fault.Invalid, "the repository's URL cannot be used: %w", err).
			WithHint("write it like https://git.example.com/team/shop.git; for a private one, give berth's " +
				"account an SSH key or a git credential helper")
	}
	return nil
}

// locate gives a request the directories that it stands for, and returns the scope of its name.
func locate(
	ctx context.Context, m *workspace.Manager, cfg config.Config, tenant string, req api.CreateRequest,
) (_ api.CreateRequest, scope string, err error) {
	switch {
	case req.Empty:
		req.Dir = ""
		return req, record.EmptyScope, nil
	case req.URL != "":
		u, err := giturl.Parse(req.URL)
		req.Dir = m.Records.CloneOf(tenant, u)
		return req, req.Dir, err
	}
	req, err = normalize(ctx, m, cfg, tenant, req)
	if err == nil {
		scope, err = m.Records.Scope(ctx, tenant, req.Dir)
	}
	return req, scope, err
}

// admitFetch keeps a request that the quota has no room for from fetching its URL.
func admitFetch(
	ctx context.Context, m *workspace.Manager, cfg config.Config, tenant, scope string, req api.CreateRequest,
) error {
	if req.URL == "" {
		return nil
	}
	w := blank(tenant, req.Name, record.OpNew)
	w.Scope, w.Provider, w.Limits = scope, cmp.Or(req.Provider, cfg.Provider), req.Limits
	settle, err := m.Admit(ctx, w)
	if err == nil {
		settle() // a claim would lapse during a long fetch, so it is made again afterwards
	}
	return err
}

// openSource returns a start's repository, which is fetched first if it has a URL, and
// the start as that repository spells it.
func openSource(
	ctx context.Context, m *workspace.Manager, cfg config.Config, tenant, url string, start api.RepoStart,
) (git.Repo, api.RepoStart, error) {
	if url == "" {
		source, err := m.Records.Checkout(ctx, tenant, start.Repo)
		if err == nil {
			err = admit(ctx, m, cfg, source)
		}
		return source, start, err
	}
	if err := git.SyncClone(ctx, url, start.Repo, true); err != nil {
		return git.Repo{}, start, err
	}
	source, err := git.Discover(ctx, start.Repo)
	if err != nil || start.From == "" || strings.ContainsRune(start.From, 0) {
		return source, start, err
	}
	// The clone has the server's branches under origin/, and only the default one as its own.
	has := func(ref string) bool { return source.Git().Run(ctx, "show-ref", "--verify", "--quiet", ref) == nil }
	branch := strings.TrimPrefix(start.From, "refs/heads/")
	if has("refs/remotes/origin/"+branch) && !has("refs/heads/"+branch) {
		start.From = "origin/" + branch
	}
	return source, start, nil
}
