package land

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/internal/workspace/forge"
	"github.com/berth/berth/internal/workspace/live"
	"github.com/berth/berth/store"
)

// These are within GitHub's and GitLab's limits, and the kernel's for one argument.
const (
	maxTitle = 240
	maxBody  = 60_000
)

// PR pushes, and opens a pull request for each repository that has commits to offer.
// Repeating it finds the ones that are open.
func PR(ctx context.Context, m *workspace.Manager, key store.Key, req api.PRRequest) (api.PR, error) {
	if strings.ContainsRune(req.Title+req.Body+req.Base, 0) {
		return api.PR{}, fault.New(fault.Invalid, "a pull request cannot hold a NUL byte")
	}
	if len([]rune(req.Title)) > maxTitle || len(req.Body) > maxBody {
		return api.PR{}, fault.New(fault.Limit,
			"a title can have %d characters, and a body %d bytes; nothing was pushed",
			maxTitle, maxBody)
	}
	w, sent, err := push(ctx, m, key, pushOptions{PushRequest: req.PushRequest, forPR: true})
	if err != nil {
		return api.PR{}, err
	}
	ctx = live.OnHost(ctx, w)
	var result api.PR
	for _, o := range sent {
		if o.submodule() {
			continue
		}
		pr, err := openPR(ctx, o, req)
		if errors.Is(err, errNothingToOffer) {
			continue
		} else if err != nil {
			return api.PR{}, err
		}
		result.Repos = append(result.Repos, pr)
	}
	if len(result.Repos) == 0 {
		return result, fault.New(fault.NotFound, "%s was pushed, but has %w", w.Name, errNothingToOffer)
	}
	return result, nil
}

var errNothingToOffer = errors.New("no commits for a pull request")

func openPR(ctx context.Context, o outgoing, req api.PRRequest) (api.RepoPR, error) {
	pr := api.RepoPR{RepoPush: o.report(), State: api.PRExisting}
	if from := o.repo.Upstream; from.PR != 0 && (from.Branch == o.Branch || from.Branch == "" && req.Remote != "") {
		pr.URL = from.URL
		return pr, nil
	}
	remotes, err := o.worktree.Repo.Remotes(ctx)
	if err != nil {
		return pr, err
	}
	proposal, err := propose(ctx, remotes, o, req)
	if err != nil {
		return pr, err
	}
	caller.Status(ctx, "opening a pull request for %s", o.Branch)
	url, existed, err := proposal.Open(ctx, remotes.Dir)
	switch {
	case errors.Is(err, forge.ErrUnavailable):
		caller.Note(ctx, "no pull request was opened, because %v", err)
		pr.State, url = api.PRUnopened, proposal.Link()
	case err != nil:
		hint := "repeat the command"
		if link := proposal.Link(); link != "" {
			hint += ", or open it at " + link
		}
		return pr, fault.New(fault.OutcomeUnknown, "%s of %s was pushed, but %w", o.Branch, o.repo.ID, err).
			WithHint("%s", hint)
	case !existed:
		pr.State = api.PROpened
	}
	pr.URL = url
	return pr, nil
}

// propose aims at the project's own remote, if the push went to a fork of that.
func propose(ctx context.Context, remotes git.Remotes, o outgoing, req api.PRRequest) (p forge.Proposal, _ error) {
	p = forge.Proposal{From: forge.At(o.To.URL, o.To.Expanded), Branch: o.Branch, Base: req.Base, Draft: req.Draft}
	into, err := remotes.Named(ctx, remotes.ForPullRequests()[0])
	if err != nil {
		return p, err
	}
	p.Into = forge.At(into.URL, into.Expanded)
	if !p.Into.SameServer(p.From) {
		into, p.Into = o.To, p.From
	}
	main, err := remotes.Tracked(ctx, into.Name, "")
	if err != nil {
		return p, err
	}
	if p.Base == "" && o.repo.Target != o.Branch {
		p.Base = o.repo.Target
	}
	base, err := remotes.Tracked(ctx, into.Name, p.Base)
	if err != nil {
		return p, err
	}
	if req.Base == "" && base == "" && main != "" {
		p.Base, base = "", main // the target is only a local branch
	}
	messages, err := o.worktree.Repo.Messages(ctx, o.Head, cmp.Or(base, o.repo.Base))
	if err != nil {
		return p, err
	}
	if len(messages) == 0 && (base != "" || o.repo.NewBranch && o.repo.Upstream.Branch == "") {
		return p, errNothingToOffer
	}
	title, body := summarize(messages)
	p.Title, p.Body = cmp.Or(strings.TrimSpace(req.Title), title, o.Branch), cmp.Or(req.Body, body)
	return p, nil
}

// quickAction matches a line that GitLab would carry out in the user's name, such as /merge.
var quickAction = regexp.MustCompile(`(?m)^([ \t]*)/`)

// summarize takes a lone commit's message whole. Of several it takes the first
// one's subject, and lists all the subjects.
func summarize(messages []string) (title, body string) {
	for _, message := range messages {
		subject, rest, _ := strings.Cut(strings.TrimSpace(strings.ReplaceAll(message, "\r", "")), "\n")
		title = cmp.Or(title, subject)
		if len(messages) == 1 {
			body = rest
		} else {
			body += "- " + subject + "\n"
		}
	}
	body = quickAction.ReplaceAllString(strings.TrimSpace(body), `$1\/`)
	return strings.ToValidUTF8(title[:min(len(title), maxTitle)],
		""), strings.ToValidUTF8(body[:min(len(body), maxBody)], "")
}
