package checkpoint_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/git/private"
)

func TestRefsAndStashesEqualTheirModelThroughTheUsersGC(t *testing.T) {
	t.Parallel()
	seeds := uint64(2)
	if os.Getenv("BERTH_TEST_LONG") != "" {
		seeds = 16
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			runGitModel(t, seed)
		})
	}
}

// gitModel runs real git in a private directory. What git and the files showed
// at a checkpoint is what they have to show after any way back to it.
type gitModel struct {
	*space
	random *rand.Rand
}

func newGitModel(w *world, random *rand.Rand) *gitModel {
	s := w.checkout(gittest.Dir(w.TB), true)
	_, err := private.Init(w.ctx, s.worktree)
	w.must(err)
	s.config.Git, err = private.Open(w.ctx, private.Config{
		Guest: s.config.Guest, Worktrees: []git.Worktree{s.worktree}, Env: gittest.Env(), Dir: w.TempDir(),
	})
	w.must(err)
	s.Log = checkpoint.NewLog(s.config)
	w.must(s.Baseline(w.ctx))
	return &gitModel{space: s, random: random}
}

func (m *gitModel) inside(script string) (string, error) {
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = m.root
	cmd.Env = append(gittest.Env(), "GIT_DIR="+m.worktree.Private, "GIT_WORK_TREE="+m.root, "OWN="+m.worktree.Branch,
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=maintenance.auto", "GIT_CONFIG_VALUE_0=false")
	out, err := cmd.CombinedOutput()
	return string(out), err
}

// view reads every ref's objects too, so it fails if one is lost.
func (m *gitModel) view() string {
	m.Helper()
	out, err := m.inside(`git stash list --format='%H %gs'; git rev-parse $OWN
		git for-each-ref 'refs/heads/side*' refs/heads/side refs/tags
		git rev-list --objects --quiet --all $(git stash list --format=%H)
		git status --porcelain=v2 --branch; cat a b`)
	if err != nil {
		m.Fatalf("%v: %s", err, out)
	}
	return strings.ReplaceAll(out, "head "+m.worktree.Branch, "head OWN")
}

// change may well fail, or stop at a conflict, as a command does.
func (m *gitModel) change(n int) (script string) {
	choose := func(from ...string) string { return from[m.random.IntN(len(from))] }
	side, edit := choose("side", "side/deep", "side2"), fmt.Sprintf("echo %d > %s;", n, choose("a", "b"))
	script = choose(
		edit+"git commit -qam work", edit+"git add .", edit+"git stash", edit+
			"git stash", "git stash pop", "git stash drop",
		"git branch -f "+side, "git branch -D "+side, "git switch -C "+
			side, "git switch -f $OWN", "git switch --detach",
		"git tag -fam note "+side, "git tag -d "+
			side, "git reset --hard HEAD~", "git reflog expire --expire=now HEAD; git gc --prune=now",
	)
	_, _ = m.inside(script)
	return script
}

func runGitModel(t *testing.T, seed uint64) {
	w := newWorld(t, map[string]string{"a": "one\n", "b": "two\n"})
	m := newGitModel(w, rand.New(rand.NewPCG(seed, 1)))
	var (
		points []checkpoint.Checkpoint
		views  []string
		done   []string
	)
	now := m.view()
	expect := func(m *gitModel, want string) {
		t.Helper()
		now = m.view()
		if now != want {
			t.Fatalf("after %q git shows:\n%s\nwant:\n%s", done, now, want)
		}
	}
	for n := range 30 {
		switch roll := m.random.IntN(100); {
		case roll < 75 || len(points) == 0:
			before := now
			done = append(done, m.change(n))
			c := m.take(checkpoint.Options{Step: "step"})
			now = m.view()
			points, views = append(points, c), append(views, now)
			if now != before && !c.New {
				t.Fatalf("the last of %q made no checkpoint", done)
			}
			if c.New && roll < 20 {
				done = append(done, "undo")
				m.undo()
				expect(m, before)
			}
		case roll < 83:
			done = append(done, "the user's gc")
			gittest.Git(t, w.repo, "reflog", "expire", "--expire=now", "--all")
			gittest.Git(t, w.repo, "gc", "-q", "--prune=now")
			expect(m, now)
		default:
			i := m.random.IntN(len(points))
			done = append(done, "restore "+points[i].ID)
			m.restore(points[i].ID)
			expect(m, views[i])
		}
	}

	i := m.random.IntN(len(points))
	done = append(done, "fork at "+points[i].ID)
	fork := newGitModel(w, m.random)
	w.must(fork.worktree.Store().Inherit(w.ctx, m.worktree.Repo.Store))
	w.must(fork.Apply(w.ctx, points[i]))
	gittest.Git(t, w.repo, "gc", "-q", "--prune=now")
	expect(fork, views[i])
}
