package git

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/berth/berth/fault"
)

// PlanRequest asks where a workspace would start.
type PlanRequest struct {
	// From is any revision; by default the checkout's HEAD.
	From string
	// Branch is the short name of the workspace's branch.
	Branch string
	// Guess starts a branch that only a remote has from there, as git switch
	// does, unless From is given.
	Guess bool
}

// Plan is where a workspace starts and where its work goes.
type Plan struct {
	// Base is empty when the checkout has no commits yet.
	Base   string
	Branch string
	// Exists is true when the branch is there already. Base is then its tip.
	Exists bool
	// Remote is the remote-tracking branch that was guessed. Base is then its tip.
	Remote string
	// Target is the local branch that From stands for, else the checkout's
	// own; empty when there is neither.
	Target      string
	Fingerprint string
}

const remoteHeads = "refs/remotes/*/HEAD"

// Plan checks a request against the repository, and writes nothing.
func (r Repo) Plan(ctx context.Context, req PlanRequest) (Plan, error) {
	if strings.ContainsRune(req.From+req.Branch, 0) {
		return Plan{}, fault.New(fault.Invalid, "a branch or revision cannot hold a NUL byte")
	}
	var (
		group                  errgroup.Group
		entries                Entries
		refs                   map[string]ref
		current, base, fromRef string
	)
	group.Go(func() error { return r.checkBranchName(ctx, req.Branch) })
	group.Go(func() (err error) { entries, err = r.ConfigAt(ctx, r.CommonDir); return })
	group.Go(func() (err error) { refs, err = r.listRefs(ctx, branchPrefix, remoteHeads); return })
	group.Go(func() (err error) {
		current, err = r.branchAt(ctx, r.GitDir)
		if err == nil && (req.From != "" || current == "") {
			base, fromRef, err = r.resolveStart(ctx, cmp.Or(req.From, "HEAD"))
		}
		return
	})
	if err := group.Wait(); err != nil {
		return Plan{}, err
	}
	plan := Plan{
		Base: cmp.Or(base, refs[branchPrefix+current].object), Branch: req.Branch,
		Fingerprint: fingerprint(entries.Config(), refs),
	}
	for _, target := range []string{localBranch(fromRef, refs), current} {
		if plan.Target == "" && target != req.Branch {
			plan.Target = target
		}
	}
	if err := r.checkFree(ctx, req.Branch, ""); err != nil {
		return Plan{}, err
	}
	name := branchPrefix + req.Branch
	if existing, ok := refs[name]; ok {
		if req.From != "" && base != existing.object {
			return Plan{}, fault.New(fault.Exists, "the branch %s exists already, and is not at %s",
				req.Branch, req.From).
				WithHint("leave out --from to go on with that branch, or name another with --branch")
		}
		plan.Base, plan.Exists = existing.object, true
	}
	for other := range refs {
		if strings.HasPrefix(name, other+"/") || strings.HasPrefix(other, name+"/") {
			return Plan{}, fault.New(fault.Exists, "git cannot have a branch %s beside the branch %s",
				req.Branch, strings.TrimPrefix(other, branchPrefix)).
				WithHint("name another with --branch")
		}
	}
	if !req.Guess || plan.Exists || req.From != "" {
		return plan, nil
	}
	remote, tip, err := r.guessRemoteBranch(ctx, entries, req.Branch)
	plan.Remote, plan.Base = remote, cmp.Or(tip, plan.Base)
	return plan, err
}

// guessRemoteBranch returns the remote-tracking branch for a name, and its tip,
// by the rules of git switch --guess. Both are empty when no remote has one.
func (r Repo) guessRemoteBranch(ctx context.Context, entries Entries, branch string) (name, tip string, _ error) {
	remotes := trackingRefs(entries, branchPrefix+branch)
	if len(remotes) == 0 {
		return "", "", nil
	}
	refs, err := r.listRefs(ctx, slices.Collect(maps.Keys(remotes))...)
	if err != nil {
		return "", "", err
	}
	var found []string
	for _, full := range slices.Sorted(maps.Keys(remotes)) {
		if refs[full].object == "" {
			continue
		}
		name, tip = strings.TrimPrefix(full, "refs/remotes/"), refs[full].object
		if remotes[full] == entries.Config()["checkout.defaultremote"] {
			return name, tip, nil
		}
		found = append(found, name)
	}
	if len(found) > 1 {
		return "", "", fault.New(fault.Invalid, "more than one remote has a branch %s", branch).
			WithHint("give --from one of: %s", strings.Join(found, ", "))
	}
	return name, tip, nil
}

// trackingRefs maps each ref that a fetch would store a remote's ref in, to that
// remote.
func trackingRefs(entries Entries, source string) map[string]string {
	remotes := map[string]string{}
	for key, refspec := range entries.All {
		rest, ofRemote := strings.CutPrefix(key, "remote.")
		remote, fetches := strings.CutSuffix(rest, ".fetch")
		from, to, _ := strings.Cut(strings.TrimPrefix(refspec, "+"), ":")
		if !ofRemote || !fetches || !strings.HasPrefix(to, "refs/") {
			continue
		}
		prefix, suffix, pattern := strings.Cut(from, "*")
		rest, starts := strings.CutPrefix(source, prefix)
		matched, ends := strings.CutSuffix(rest, suffix)
		if from == source || pattern && starts && ends {
			remotes[strings.Replace(to, "*", matched, 1)] = remote
		}
	}
	return remotes
}

func (r Repo) checkBranchName(ctx context.Context, branch string) error {
	invalid := fault.New(fault.Invalid, "%q is not a valid branch name", branch).
		WithHint("git help check-ref-format has the rules")
	if branch == "HEAD" || branch == "@" || strings.HasPrefix(branch, "-") || strings.ContainsRune(branch, 0) {
		return invalid
	}
	// None of git's rules is about letters, digits, - and _.
	unusual := func(part string) bool {
		return part == "" || strings.Trim(part, "abcdefghijklmnopqrstuvwxyz0123456789-_") != ""
	}
	if !slices.ContainsFunc(strings.Split(strings.ToLower(branch), "/"), unusual) {
		return nil
	}
	err := r.Shared().Run(ctx, "check-ref-format", branchPrefix+branch)
	if Exited(err, 1) {
		return invalid
	}
	return err
}

// checkFree fails if a worktree other than the one at admin holds the branch.
func (r Repo) checkFree(ctx context.Context, branch, admin string) error {
	holders, err := r.holders(ctx, branch)
	for _, holder := range holders {
		if holder.GitDir != admin {
			return fault.New(fault.Exists, "the branch %s is checked out at %s", branch, holder.Root).
				WithHint("name another with --branch; --from %s starts it at the same commit", branch)
		}
	}
	return err
}

// resolveStart returns a revision's commit and, if it is a ref, its full name.
func (r Repo) resolveStart(ctx context.Context, from string) (commit, fullName string, err error) {
	git := at(r.GitDir)
	// Peeling is a second step because a suffix would change what :/text means.
	object, err := git.Resolve(ctx, from)
	if object != "" && !strings.HasPrefix(object, "^") {
		commit, err = git.Resolve(ctx, object+"^{commit}")
	}
	if err != nil && !Exited(err, 128) {
		return "", "", err
	}
	if commit == "" {
		return "", "", fault.New(fault.Invalid, "%q names no commit in %s", from, r.home()).
			WithHint("give --from a branch, tag or commit; fetch it first if it is only on a remote")
	}
	fullName, err = git.Line(ctx, "rev-parse", "-q", "--verify", "--symbolic-full-name", "--end-of-options", from)
	return commit, fullName, err
}

// localBranch returns the branch that a ref is, or that follows it.
func localBranch(fullName string, refs map[string]ref) string {
	if branch, ok := strings.CutPrefix(fullName, branchPrefix); ok {
		return branch
	}
	remote, tracking := strings.CutPrefix(fullName, "refs/remotes/")
	_, namesake, _ := strings.Cut(remote, "/")
	if _, ok := refs[branchPrefix+namesake]; tracking && ok {
		return namesake
	}
	return ""
}

// Fingerprint identifies the repository's remote and that remote's default
// branch. It holds no credentials, and is the same over SSH and HTTPS.
func (r Repo) Fingerprint(ctx context.Context) (string, error) {
	config, configErr := r.Shared().Config(ctx)
	refs, err := r.listRefs(ctx, remoteHeads)
	if err := cmp.Or(configErr, err); err != nil {
		return "", err
	}
	return fingerprint(config, refs), nil
}

// SameFingerprint reports whether a repository is still the recorded one.
// Gaining a first remote, or learning its default branch, changes nothing.
func SameFingerprint(recorded, now string) bool {
	remoteThen, branchThen, _ := strings.Cut(recorded, ":")
	remoteNow, branchNow, _ := strings.Cut(now, ":")
	return recorded == "" || remoteThen == remoteNow && (branchThen == branchNow || branchThen == "" || branchNow == "")
}

func fingerprint(config Config, refs map[string]ref) string {
	remote := defaultRemote(config)
	if remote == "" {
		return ""
	}
	prefix := "refs/remotes/" + remote + "/"
	return digest(remoteIdentity(config["remote."+remote+".url"])) + ":" +
		strings.TrimPrefix(refs[prefix+"HEAD"].symbolic, prefix)
}

func defaultRemote(config Config) string {
	remotes := config.subsections("remote", "url")
	if _, ok := remotes["origin"]; ok {
		return "origin"
	}
	if len(remotes) == 0 {
		return ""
	}
	return slices.Min(slices.Collect(maps.Keys(remotes)))
}

// remoteIdentity reduces a remote's address to its host and path.
func remoteIdentity(address string) string {
	host, path := "", address
	before, after, hasColon := strings.Cut(address[strings.LastIndexByte(address, '@')+1:], ":")
	if u, err := url.Parse(address); err == nil && strings.Contains(address, "://") {
		host, path = u.Hostname(), u.Path
	} else if hasColon && !strings.Contains(before, "/") { // as in user@host:path
		host, path = before, after
	}
	return strings.ToLower(host) + "/" + strings.TrimSuffix(strings.Trim(path, "/"), ".git")
}

// digest is a short name for a text, fit for a file or a ref.
func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}
