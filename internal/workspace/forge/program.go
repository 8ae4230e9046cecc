package forge

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/berth/berth/internal/base/caller"
)

// ErrUnavailable means that no program is installed and logged in for the project.
var ErrUnavailable = errors.New("neither gh nor glab can be used")

var (
	programs = map[Kind]string{GitHub: "gh", GitLab: "glab"}

	webAddress   = regexp.MustCompile(`(?m)https?://\S+$`)
	mergeRequest = regexp.MustCompile(`!(\d+)`)
	// loggedOut matches what gh and glab say when they have no login for a server.
	loggedOut = regexp.MustCompile(`auth login|401 Unauthorized|known Git(Hub|Lab) host`)
)

// run starts the program for a kind of server. dir must be a checkout of the user's:
// both programs run git there.
func run(ctx context.Context, dir string, kind Kind, args ...string) (string, error) {
	env := caller.Env(ctx).Outside().Filter(func(name string) bool {
		return name != "GIT_DIR" && name != "GIT_WORK_TREE" && name != "GH_FORCE_TTY" && name != "CLICOLOR_FORCE"
	})
	name := programs[kind]
	path := env.LookPath(name)
	if name == "" || path == "" {
		return "", ErrUnavailable
	}
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = dir, &stdout, &stderr, 5*time.Second
	cmd.Env = append(env, "PWD="+dir, "GH_PROMPT_DISABLED=1", "GIT_TERMINAL_PROMPT=0", "NO_COLOR=1")
	err := cmd.Run()
	said := strings.TrimSpace(stderr.String())
	switch {
	case err == nil || ctx.Err() != nil:
		return stdout.String(), ctx.Err()
	case loggedOut.MatchString(said):
		return "", fmt.Errorf("%w: %s is not logged in to that server", ErrUnavailable, name)
	}
	return "", fmt.Errorf("%s failed: %s", name, cmp.Or(said, err.Error()))
}

// flag names the project to either program. Without it they go by the checkout's
// remotes, and resolve SSH aliases.
func (p Project) flag() []string {
	switch {
	case !p.onWeb():
		return nil
	case p.Kind == GitLab:
		return []string{"--repo", p.page("", nil)}
	}
	return []string{"--repo", p.host + "/" + p.Path}
}

// Open opens the pull request and returns its address, or that of the one that is open
// for the branch already. On a server of an unknown kind it tries both programs.
func (p Proposal) Open(ctx context.Context, dir string) (url string, existed bool, err error) {
	if p.Into.Kind == "" {
		for _, p.Into.Kind = range []Kind{GitHub, GitLab} {
			var failure error
			url, existed, failure = p.Open(ctx, dir)
			if failure == nil {
				return url, existed, nil
			}
			if err == nil || errors.Is(err, ErrUnavailable) {
				err = failure
			}
		}
		return "", false, err
	}
	out, err := run(ctx, dir, p.Into.Kind, p.args()...)
	if err == nil {
		return webAddress.FindString(out), false, nil
	}
	// glab wraps its messages.
	said := strings.Join(strings.Fields(err.Error()), " ")
	_, rest, existed := strings.Cut(said, "already exists")
	if !existed {
		return "", false, err
	}
	if found := mergeRequest.FindStringSubmatch(rest); found != nil && p.Into.Kind == GitLab {
		number, _ := strconv.Atoi(found[1]) // it is digits
		return p.Into.URL(number), true, nil
	}
	return cmp.Or(webAddress.FindString(rest), p.Link()), true, nil
}

// args leave neither program anything to ask, or a reason to push.
func (p Proposal) args() []string {
	args, base := []string{"pr", "create", "--head", p.head(), "--body", p.Body}, "--base"
	if p.Into.Kind == GitLab {
		if p.Body == "" || p.Body == "-" { // either would have glab start an editor
			p.Body = cmp.Or(strings.Trim(p.Title, "-"), p.Branch)
		}
		args, base = []string{
			"mr", "create", "--yes", "--source-branch", p.Branch, "--description", p.Body,
		}, "--target-branch"
		if p.From.onWeb() { // or glab would guess it from the remotes
			args = append(args, "--head", p.From.Path)
		}
	}
	if p.Base != "" {
		args = append(args, base, p.Base)
	}
	if p.Draft {
		args = append(args, "--draft")
	}
	return append(append(args, "--title", p.Title), p.Into.flag()...)
}

// PullRequest says where a pull request's commits come from and go to.
type PullRequest struct {
	Branch, Base string
	// Foreign means that Branch is in another project. Fork is that one's path, if known.
	Foreign bool
	Fork    string
}

// View asks the server about a pull request.
func (p Project) View(ctx context.Context, dir string, number int) (pr PullRequest, err error) {
	ask := func(answer any, args ...string) error {
		out, err := run(ctx, dir, p.Kind, args...)
		if err != nil {
			return err
		}
		return json.Unmarshal([]byte(out), answer)
	}
	if p.Kind == GitLab {
		var mr struct {
			Source        string `json:"source_branch"`
			Target        string `json:"target_branch"`
			SourceProject int    `json:"source_project_id"`
			TargetProject int    `json:"target_project_id"`
		}
		var fork struct {
			Path string `json:"path_with_namespace"`
		}
		err = ask(&mr, append([]string{"mr", "view", strconv.Itoa(number), "--output", "json"}, p.flag()...)...)
		if mr.SourceProject != mr.TargetProject && p.onWeb() {
			// A fork that the user may not read stays unknown.
			_ = ask(&fork, "api", "projects/"+strconv.Itoa(mr.SourceProject), "--hostname", p.host)
		}
		pr = PullRequest{
			Branch: mr.Source, Base: mr.Target, Foreign: mr.SourceProject != mr.TargetProject, Fork: fork.Path,
		}
	} else {
		var view struct {
			HeadRefName, BaseRefName string
			IsCrossRepository        bool
			HeadRepository           struct{ Name string }
			HeadRepositoryOwner      struct{ Login string }
		}
		const fields = "headRefName,baseRefName,isCrossRepository,headRepository,headRepositoryOwner"
		err = ask(&view, append([]string{"pr", "view", strconv.Itoa(number), "--json", fields}, p.flag()...)...)
		pr = PullRequest{Branch: view.HeadRefName, Base: view.BaseRefName, Foreign: view.IsCrossRepository,
			Fork: view.HeadRepositoryOwner.Login + "/" + view.HeadRepository.Name}
	}
	if !pr.Foreign || !isPath(pr.Fork) {
		pr.Fork = ""
	}
	return pr, err
}
