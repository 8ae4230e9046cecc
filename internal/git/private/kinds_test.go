package private

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/dev/need"
)

// clone makes a repository from an upstream one, with a script that is given $UP.
func clone(t *testing.T, upstream, script string, env ...string) string {
	dir := gittest.Dir(t)
	shell(t, dir, slices.Concat(gittest.Env(), env, []string{"UP=file://" + upstream}), script)
	return filepath.Join(dir, "repo")
}

func upstream(t *testing.T) string {
	repo := newRepo(t)
	shell(t, repo, gittest.Env(), commit("a", "second")+commit("a", "third")+
		"git config uploadpack.allowFilter true; git config uploadpack.allowAnySHA1InWant true")
	return repo
}

func TestEveryKindOfRepositoryWorks(t *testing.T) {
	t.Parallel()
	const sparse = "git clone -q $UP repo; cd repo; git sparse-checkout set "
	for name, script := range map[string]string{
		"shallow":  "git clone -q --depth 1 $UP repo",
		"partial":  "git clone -q --filter=blob:none $UP repo",
		"treeless": "git clone -q --filter=tree:0 $UP repo",
		"partial sparse": "git clone -q --filter=blob:none --no-checkout $UP repo; cd repo; " +
			"git sparse-checkout set --no-cone /a /dir; git checkout -q",
		"cone":         sparse + "--cone dir",
		"sparse index": sparse + "--sparse-index dir",
		"split index":  "git clone -q -c core.splitIndex=true -c index.version=4 $UP repo",
		"borrowing":    "git clone -q --shared ${UP#file://} repo",
		"crlf":         "git clone -q -c core.autocrlf=true -c core.safecrlf=false $UP repo",
		"reftable":     "git clone -q --ref-format=reftable $UP repo",
		"bare":         "git clone -q --bare $UP repo",
		"sha256": "git init -q -b main --object-format=sha256 repo; cd repo; mkdir dir;" +
			commit("dir/c", "c") + commit("a", "a"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if name == "reftable" &&
				exec.Command("git", "init", "-q", "--ref-format=reftable", t.TempDir()).Run() != nil {
				t.Skip("reftable came with git 2.45")
			}
			w := open(t, clone(t, upstream(t), script), options{})
			config := w.user("git config --local -l")
			first := w.quiet()
			w.agree()
			equal(t, w.inside("git status --porcelain; git log --oneline"), w.outside("git log --oneline"))
			state := w.step(commit("dir/c", "agent") + "echo staged > a; git add a")
			equal(t, w.user("git rev-parse task"), state.Commit)
			w.agree()
			w.outside("git commit -qm user")
			w.quiet()
			w.agree()
			w.collect()
			w.restore(first)
			equal(t, w.step("git checkout -q ."), first)
			w.agree()
			equal(t, w.inside("git status --porcelain"), "")
			equal(t, w.user("git config --local -l"), config)
		})
	}
}

func TestASparseCheckoutCanGrowInside(t *testing.T) {
	t.Parallel()
	w := open(t, clone(t, upstream(t), "git clone -q $UP repo; cd repo; git sparse-checkout set --sparse-index dir"),
		options{})
	equal(t, w.inside("git sparse-checkout list; ls"), "dir\na\nb\ndir")
	equal(t, w.step("git sparse-checkout add other").IndexExtra, "")
	equal(t, w.outside("git status --porcelain; cat other/deep/d"), "d")
}

func TestAnUnbornBranchGetsItsFirstCommit(t *testing.T) {
	t.Parallel()
	w := open(t, clone(t, "", "git init -q -b main repo"), options{})
	unborn := w.step("echo a > a; git add a")
	equal(t, unborn.Commit, "")
	w.agree()
	equal(t, w.step("git commit -qm first").Commit, w.user("git rev-parse task"))
	w.restore(unborn)
	equal(t, w.quiet(), unborn)
	w.agree()
}

func TestTheHostFetchesWhatAPartialCloneLacks(t *testing.T) {
	t.Parallel()
	w := open(t, clone(t, upstream(t), "git clone -q --filter=blob:none $UP repo"), options{})
	const missing = "git rev-list --objects --missing=print main | grep -c '^?' || true"
	equal(t, w.user(missing), "2")
	w.step("git remote set-url origin /nonexistent")
	equal(t, w.inside("git show HEAD~:a HEAD~2:a"), "second\na")
	equal(t, w.user(missing), "0")
}

func TestLargeFilesCrossOver(t *testing.T) {
	t.Parallel()
	need.Program(t, "git-lfs")
	global := filepath.Join(gittest.Dir(t), "gitconfig")
	env := []string{"GIT_CONFIG_GLOBAL=" + global}
	up := clone(t, "",
		"git init -q -b main repo; cd repo; git lfs install --skip-repo; git lfs track '*.bin'; git add .;"+
			commit("x.bin", "old")+commit("x.bin", "new"), env...)
	w := open(t, clone(t, up, "git clone -q $UP repo", env...), options{env: env})
	config := w.user("cat .git/config; ls .git/hooks")
	w.step("git remote set-url origin /nonexistent; touch -t 200101010101 x.bin")
	w.agree()
	equal(t, w.inside("git checkout -q HEAD~ x.bin; cat x.bin; git reset -q --hard; cat x.bin"), "old\nnew")

	forged := strings.Repeat("ab", 32)
	w.step("mkdir -p $P/lfs/objects/ab/ab; echo forged > $P/lfs/objects/ab/ab/" + forged + ";" +
		commit("y.bin", "agent"))
	equal(t, w.user("cat .git/config; ls .git/hooks"), config)
	equal(t, w.user("git merge -q task; cat y.bin; find .git/lfs -name "+forged), "agent")
}

func withSubmodules(t *testing.T) string {
	inner, lib, repo := newRepo(t), newRepo(t), newRepo(t)
	gittest.Git(t, lib, "submodule", "-q", "add", inner, "inner")
	gittest.Commit(t, lib, "Add inner", nil)
	gittest.Git(t, repo, "submodule", "-q", "add", lib, "lib")
	gittest.Git(t, repo, "submodule", "-q", "update", "--init", "--recursive")
	gittest.Commit(t, repo, "Add lib", nil)
	return repo
}

func TestCommitsInNestedSubmodulesAreKept(t *testing.T) {
	t.Parallel()
	w := open(t, withSubmodules(t), options{})
	const theirs = "git submodule foreach --recursive 'git rev-parse HEAD; git branch -v'"
	before := w.user(theirs)
	w.agree()
	const status = "git submodule status --recursive | cut -d'(' -f1"
	equal(t, w.inside(status), w.outside(status))
	w.step("cd lib/inner; git switch -q main;" + commit("a", "deep") +
		"cd ..; git commit -qam inner; cd ..; git add lib")
	w.agree()
	equal(t, w.user(theirs), before)

	states := must(w.Sync(w.ctx))
	w.check(w.Save(w.ctx))
	w.remove()
	w.user("git submodule foreach --recursive 'git reflog expire --expire=now --all; git gc -q --prune=now'")
	equal(t, strings.Join(must(Unmerged(w.ctx, w.config.Worktrees[2], "")), " "), "HEAD main")

	again := open(t, w.repo, options{})
	again.restore(states...)
	again.check(again.Revive(again.ctx))
	equal(t, again.inside("git -C lib/inner show HEAD:a; git -C lib log -1 --format=%s"), "deep\ninner")
	again.agree()
}

func TestASubmoduleClonedInsideComesBackAfterARemoval(t *testing.T) {
	t.Parallel()
	w := start(t)
	const submodule = "git -c protocol.file.allow=always submodule -q "
	state := w.step(submodule + "add " + newRepo(t) + " lib; cd lib; " +
		"git -c user.name=x -c user.email=x@example.com commit -q --allow-empty -m unique; cd ..; git commit -qam lib")
	w.check(w.Save(w.ctx))
	w.remove()
	w.collect()
	equal(t, strings.Join(must(Unmerged(w.ctx, w.worktree(), "")), ""), "submodules cloned inside the sandbox")

	again := open(t, w.repo, options{})
	again.restore(state)
	again.check(again.Revive(again.ctx))
	equal(t, again.inside("git --git-dir $P/modules/lib --work-tree . log -1 --format=%s"), "unique")
}

func TestAGuestWithFilesOfItsOwnIsSentTheObjects(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"whole": "git clone -q $UP repo", "shallow": "git clone -q --depth 1 $UP repo",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := open(t, clone(t, upstream(t), script), options{separate: true})
			first := w.quiet()
			equal(t, w.inside("cat $P/objects/info/alternates; git fsck --no-dangling; git status --porcelain"), "")
			w.user(commit("b", "today"))
			w.quiet()
			w.step(commit("a", "agent") + "git rebase -q main; git gc -q --prune=now; echo s > a; git stash -q")
			w.outside(commit("dir/c", "user") + "echo staged > a; git add a")
			last := w.quiet()
			w.agree()
			w.restore(first)
			w.restore(last)

			// The place is lost, and a new one starts empty.
			w.check(os.RemoveAll(w.worktree().Private))
			w.reopen()
			equal(t, w.quiet(), last)
			equal(t, w.inside("git fsck --no-dangling; git show stash:a"), "s")
			w.agree()
		})
	}
}

func TestOnlyAllowedSettingsGoInside(t *testing.T) {
	t.Parallel()
	home, repo := gittest.Dir(t), newRepo(t)
	gittest.Write(t, home, map[string]string{
		".config/git/attributes": "*.txt text\n",
		"ignore":                 "*.swp\n",
		"gitconfig": `[user]
name = "Quo\"te \\ ; #"
email = user@example.com
signingKey = secret
[commit]
gpgSign
[core]
excludesFile = ~/ignore
sshCommand = ssh -i secret
[credential]
helper = secret
[http]
extraHeader = Authorization: secret
[remote "origin"]
url = https://me:secret@example.com/r.git?token=secret
pushurl = ssh://git:secret@example.com/r.git
fetch = +refs/heads/a:refs/remotes/origin/a
fetch = +refs/heads/b:refs/remotes/origin/b
[remote "https://secret@example.com/r.git"]
tagOpt = --no-tags
[branch "main"]
remote = https://secret@example.com/r.git
`,
	})
	w := open(t, repo, options{env: []string{
		"HOME=" + home, "GIT_CONFIG_GLOBAL=" + filepath.Join(home, "gitconfig"),
		"GIT_AUTHOR_NAME=Author", "GIT_AUTHOR_EMAIL=", "GIT_COMMITTER_NAME=", "GIT_COMMITTER_EMAIL=",
	}})
	equal(t, w.inside("grep -r secret $P || true"), "")
	equal(t,
		w.inside("git remote -v; git config --get-all remote.origin.fetch | wc -l | tr -d ' '; "+
			"git config user.name x; git config user.name"),
		"origin\thttps://example.com/r.git (fetch)\norigin\tssh://git@example.com/r.git (push)\n2\nx")
	equal(t, w.inside("touch x.swp; git status --porcelain; git check-attr text x.txt"), "x.txt: text: set")

	again := open(t, repo, options{
		name: "again", env: []string{
			"GIT_CONFIG_GLOBAL=" + filepath.Join(home, "gitconfig"), "GIT_COMMITTER_NAME=", "GIT_COMMITTER_EMAIL=",
		},
	})
	equal(t, again.inside(commit("a", "x")+"git log -1 --format='%an|%cn|%ce'"), `Test|Quo"te \ ; #|user@example.com`)
}

func TestACommitNeedsNoIdentity(t *testing.T) {
	t.Parallel()
	w := open(t, newRepo(t), options{
		env: []string{"GIT_AUTHOR_NAME=", "GIT_AUTHOR_EMAIL=", "GIT_COMMITTER_NAME=", "GIT_COMMITTER_EMAIL="},
	})
	w.step(commit("a", "x"))
	equal(t, w.user("git log -1 --format='%an <%ae>' task"), "berth <berth@localhost>")
}

func TestInheritedGitVariablesAimNothingElsewhere(t *testing.T) {
	t.Parallel()
	other := newRepo(t)
	aimed := []string{
		"GIT_DIR=" + filepath.Join(other, ".git"), "GIT_INDEX_FILE=" + filepath.Join(other, ".git", "index"),
	}
	const listing = "find .git -type f | sort | xargs cksum"
	before := shell(t, other, gittest.Env(), listing)
	w := open(t, newRepo(t), options{env: aimed})
	w.config.Env = append(w.config.Env, aimed...)
	w.reopen()
	state := w.step(commit("a", "agent") + "echo x > b; git add b")
	equal(t, gittest.Git(t, w.repo, "rev-parse", "task"), state.Commit)
	equal(t, shell(t, other, gittest.Env(), listing), before)
}

func TestInitLeavesAUsedDirectoryAlone(t *testing.T) {
	t.Parallel()
	w := start(t)
	state := w.step("git config mine.key kept;" + commit("a", "agent"))
	dir := must(Init(w.ctx, w.worktree()))
	equal(t, strings.Join(dir.Borrowed, " "), filepath.Join(w.repo, ".git", "objects")+" "+w.worktree().Repo.Store)
	w.reopen()
	equal(t, w.step("git config mine.key"), state)
}
