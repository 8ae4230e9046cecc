package git

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/berth/berth/fault"
)

// Remotes reaches a repository's remotes from the user's checkout.
type Remotes struct {
	// Dir is that checkout, which no sandbox can write.
	Dir string

	repo    Repo
	git     Runner
	entries Entries
	config  Config
}

// Remotes reads the configuration.
func (r Repo) Remotes(ctx context.Context) (Remotes, error) {
	checkout, err := r.Trusted(ctx)
	if err != nil {
		return Remotes{}, err
	}
	entries, err := checkout.Git().entries(ctx)
	return Remotes{
		Dir: checkout.home(), repo: checkout, git: checkout.Git(), entries: entries, config: entries.Config(),
	}, err
}

// Remote is somewhere to push to. Its fields may hold credentials.
type Remote struct {
	// Name is what git takes: a remote's name, or else an address.
	Name string
	// URL is the address as it is configured, and Expanded as url.*.insteadOf makes it.
	URL, Expanded string
	// pushURL is the address to push to, where that is configured apart.
	pushURL string
}

func (r Remote) String() string { return WithoutCredentials(r.Name) }

// fork returns the repository at another path of the same server.
func (r Remote) fork(path string) Remote {
	address := cmp.Or(r.pushURL, r.URL)
	if u, err := url.Parse(address); err == nil && u.Host != "" {
		u.Path, u.RawPath = "/"+path+".git", ""
		address = u.String()
	} else if host, _, ok := strings.Cut(address, ":"); ok && !strings.Contains(host, "/") {
		address = host + ":" + path + ".git"
	} else {
		address += "/../../" + path + ".git"
	}
	return Remote{Name: address, URL: address, Expanded: address}
}

// Named returns a configured remote.
func (r Remotes) Named(ctx context.Context, name string) (Remote, error) {
	urls := r.config.subsections("remote", "url")
	if len(urls) == 0 {
		return Remote{}, fault.New(fault.Invalid, "%s has no remote", r.Dir).WithHint("add one with git remote add")
	} else if urls[name] == "" {
		return Remote{}, fault.New(fault.Invalid, "there is no remote %q", name).
			WithHint("give --remote one of: %s", strings.Join(slices.Sorted(maps.Keys(urls)), ", "))
	}
	remote := Remote{Name: name, pushURL: r.config["remote."+name+".pushurl"]}
	for key, value := range r.entries.All {
		if key == "remote."+name+".url" {
			remote.URL = cmp.Or(remote.URL, value) // git fetches from the first
		}
	}
	var err error
	remote.Expanded, err = r.git.Line(ctx, "ls-remote", "--get-url", "--", name)
	return remote, err
}

func (r Remotes) forPush(branch string) string {
	follows := r.config["branch."+branch+".remote"]
	if follows == "." {
		follows = ""
	}
	return cmp.Or(r.config["branch."+branch+".pushremote"], r.config["remote.pushdefault"], follows,
		defaultRemote(r.config))
}

// ForPullRequests names the remotes that may have the project's pull requests, the
// likeliest first: one that gh or glab was told to use, upstream, and origin.
func (r Remotes) ForPullRequests() []string {
	var names []string
	urls := r.config.subsections("remote", "url")
	for _, name := range slices.Sorted(maps.Keys(urls)) {
		if r.config["remote."+name+".gh-resolved"] == "base" || r.config["remote."+name+".glab-resolved"] == "base" {
			names = append(names, name)
		}
	}
	if urls["upstream"] != "" {
		names = append(names, "upstream")
	}
	return slices.Compact(append(names, defaultRemote(r.config)))
}

// SubmodulePolicy is push.recurseSubmodules as git reads it: check, on-demand or no.
func (r Remotes) SubmodulePolicy() string {
	const key = "submodule.recurse"
	recurse, _ := r.entries.overridden(key)
	switch value := r.config["push.recursesubmodules"]; {
	case value == "check":
		return value
	case value == "on-demand", value == "only", value == "" && Config{key: recurse}.Bool(key):
		return "on-demand"
	}
	return "no"
}

// PullRequest is what git alone can tell of one.
type PullRequest struct {
	Head string
	// GitLab says that it is a merge request.
	GitLab bool
	// Branch is the remote's one branch that is at Head, if that is not its default.
	Branch string
}

// FetchPullRequest fetches the commits of a pull request, and writes no ref. Head
// is empty if the remote has none with that number.
func (r Remotes) FetchPullRequest(ctx context.Context, remote string, number int) (PullRequest, error) {
	github, gitlab := fmt.Sprintf("refs/pull/%d/head", number), fmt.Sprintf("refs/merge-requests/%d/head", number)
	out, err := r.git.Line(ctx, "ls-remote", "--symref", "--", remote, github, gitlab, "HEAD", branchPrefix+"*")
	if err != nil {
		return PullRequest{}, explainRemote(err)
	}
	refs, main := map[string]string{}, ""
	for line := range strings.SplitSeq(out, "\n") {
		value, name, _ := strings.Cut(line, "\t")
		if target, symbolic := strings.CutPrefix(value, "ref: "+branchPrefix); !symbolic {
			refs[name] = value
		} else if name == "HEAD" {
			main = target
		}
	}
	pr := PullRequest{Head: cmp.Or(refs[github], refs[gitlab]), GitLab: refs[github] == ""}
	if !isHex(pr.Head) {
		return PullRequest{}, nil
	}
	var branches []string
	for name, id := range refs {
		if branch, ok := strings.CutPrefix(name, branchPrefix); ok && id == pr.Head && branch != main {
			branches = append(branches, branch)
		}
	}
	if len(branches) == 1 && !isTrunk(branches[0]) {
		pr.Branch = branches[0]
	}
	ref := github
	if pr.GitLab {
		ref = gitlab
	}
	err = r.git.Run(ctx, "fetch", "-q", "--no-tags", "--no-prune", "--no-write-fetch-head", "--recurse-submodules=no",
		"--refmap=", "--", remote, ref)
	return pr, explainRemote(err)
}

// isTrunk reports whether a branch has a name that projects give to their main line.
func isTrunk(branch string) bool {
	return slices.Contains([]string{"main", "master", "trunk", "develop"}, branch)
}

// TopicBranch returns the remote and the branch that a revision names, if it is a
// remote-tracking branch and not the remote's main line.
func (r Remotes) TopicBranch(ctx context.Context, revision string) (remote, branch string, _ error) {
	_, name, err := r.repo.resolveStart(ctx, revision)
	if err != nil || !strings.HasPrefix(name, "refs/remotes/") {
		return "", "", err
	}
	heads, err := r.repo.listRefs(ctx, remoteHeads)
	for remote := range r.config.subsections("remote", "url") {
		prefix := "refs/remotes/" + remote + "/"
		branch, ok := strings.CutPrefix(name, prefix)
		tracked := trackingRefs(r.entries, branchPrefix+branch)[name] == remote
		if ok && tracked && heads[prefix+"HEAD"].symbolic != name && !isTrunk(branch) {
			return remote, branch, err
		}
	}
	return "", "", err
}

// Tracked returns the commit that a remote's branch was last seen at, or "". Without
// a branch it is that of the remote's default.
func (r Remotes) Tracked(ctx context.Context, remote, branch string) (string, error) {
	return r.git.Resolve(ctx, "refs/remotes/"+remote+"/"+cmp.Or(branch, "HEAD"))
}

// Messages returns the messages of head's commits that the others do not reach,
// oldest first and without merges. It stops at the newest hundred.
func (r Repo) Messages(ctx context.Context, head string, others ...string) ([]string, error) {
	return r.Shared().WithLines(Without(others...)...).Fields(ctx, "log", "-z", "--no-merges", "--no-show-signature",
		"--reverse", "--max-count=100", "--encoding=UTF-8", "--format=%B", "--stdin", head, "--")
}

func explainRemote(err error) error {
	if failed, ok := errors.AsType[*Error](err); ok {
		if remoteFailure(failed) == fault.Unavailable {
			return fault.New(fault.Unavailable, "%w", failed).WithHint("repeat the command when the git server is back")
		}
		return fault.From(failed).WithHint("berth cannot ask for a password: use an SSH agent or a credential helper")
	}
	return err
}

// WithoutCredentials drops an address's password, its query, and any user name
// but ssh's, since a token often stands in the user name's place.
func WithoutCredentials(address string) string {
	scheme, rest, ok := strings.Cut(address, "://")
	if !ok {
		return address
	}
	rest, _, _ = strings.Cut(rest, "?")
	authority, _, _ := strings.Cut(rest, "/")
	at := strings.LastIndexByte(authority, '@')
	if at < 0 {
		return scheme + "://" + rest
	}
	if user, _, _ := strings.Cut(rest[:at], ":"); strings.Contains(scheme, "ssh") {
		return scheme + "://" + user + rest[at:]
	}
	return scheme + "://" + rest[at+1:]
}
