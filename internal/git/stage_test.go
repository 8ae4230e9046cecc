package git

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/dev/need"
)

func TestWorkIsWhatGitAddWouldStage(t *testing.T) {
	t.Parallel()
	names := []string{
		"a", "b.log", "d", "d/a", "d/e", "d/e/f.txt", "out/x", ":(top)odd *\n", "-n", ".gitignore", "d/.gitignore",
		".gitattributes",
	}
	contents := map[string][]string{
		".gitignore": {"*.log\n", "out/\n", "a\n!d/a\n", ""}, "d/.gitignore": {"e\n", "*\n", "!a\n"},
		".gitattributes": {"*.txt text\n", "*.txt text\n# again\n"},
	}
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 1))
			s := newSpace(t,
				gittest.New(t, files{"a": "a\n", "b.log": "b\n", "d/a": "a\n", "d/e/f.txt": "f\n", "out/x": "x\n"}))
			for step := range 30 {
				name := names[random.IntN(len(names))]
				path := filepath.Join(s.Tree, name)
				vacate := func() {
					for dir := range parents(name) {
						if !isRealDir(filepath.Join(s.Tree, dir)) {
							_ = os.Remove(filepath.Join(s.Tree, dir)) // it may be absent
						}
					}
					check(t, os.MkdirAll(filepath.Dir(path), 0o755))
					check(t, os.RemoveAll(path))
				}
				switch choices, kind := contents[name], random.IntN(8); {
				case choices != nil:
					vacate()
					s.write(files{name: choices[random.IntN(len(choices))]})
				case kind == 0:
					vacate()
				case kind == 1:
					vacate()
					check(t, os.Symlink("nowhere", path))
				case kind == 2:
					s.git("--literal-pathspecs", "rm", "-rqf", "--cached", "--ignore-unmatch", "--", name)
				case kind == 3:
					s.commit(nil)
				default:
					vacate()
					check(t, os.WriteFile(path, fmt.Appendf(nil, "%d\r\n", step), os.FileMode(0o644|kind%2*0o111)))
				}
				if step%10 == 9 {
					got := s.works()[0].Tree
					s.git("read-tree", s.git("write-tree")) // so that git converts every file afresh
					s.git("add", "-A")
					if want := s.git("write-tree"); got != want && !exists(s.Tree+"/.gitattributes") ||
						s.git("diff", "--ignore-cr-at-eol", got, want) != "" {
						t.Fatalf("step %d:\n%s", step, s.git("diff", got, want))
					}
				}
			}
		})
	}
}

func TestFiltersAndLineEndingsApplyButNeverRunTheWorkspacesCode(t *testing.T) {
	t.Parallel()
	dir := gittest.New(t, files{".gitattributes": "*.txt text\n*.up filter=upper\n", "upper.sh": "tr a-z A-Z\n"})
	gittest.Git(t, dir, "config", "filter.upper.clean", "sh ./upper.sh %f")
	s := newSpace(t, dir)
	s.write(files{"upper.sh": "echo from the workspace\n", "a.up": "loud\n", "b.txt": "one\r\ntwo\r\n"})
	tree := s.works()[0].Tree
	equal(t, "filtered", s.stored("show", tree+":a.up"), "LOUD")
	equal(t, "normalised", s.stored("show", tree+":b.txt"), "one\ntwo")
}

func TestEveryKindOfLeftoverIsUncommitted(t *testing.T) {
	t.Parallel()
	dir := withSubmodule(t)
	gittest.Commit(t, dir, "More", files{".gitignore": "*.log\n", "skip": "", "assume": "", "staged": "1", "same": ""})
	gittest.Git(t, dir, "config", "status.showUntrackedFiles", "no")
	ctx, s := testContext(t), newSpace(t, dir)
	equalList(t, "at first", must(s.snapshot().Uncommitted(ctx)))
	equalList(t, "some at first", must(s.snapshot().SomeUncommitted(ctx)))
	s.git("update-index", "--skip-worktree", "skip", "same")
	s.git("update-index", "--assume-unchanged", "assume")
	s.write(files{"staged": "2", "meant.log": "x"})
	s.git("add", "staged")
	s.git("add", "-fN", "meant.log")
	s.write(files{
		"a": "edit", "new": "", "x.log": "", "skip": "mine", "assume": "mine", "staged": "1", "lib/deep/d": "edit",
	})
	check(t, os.Chmod(s.Tree+"/same", 0o600))
	equalList(t, "uncommitted", must(s.snapshot().Uncommitted(ctx)), "a", "assume", "lib/deep/d", "meant.log", "new",
		"skip", "staged")
	equalList(t, "some of them", must(s.snapshot().SomeUncommitted(ctx)), "lib/deep/d", "meant.log", "new", "staged")
	work := s.works()[0]
	equalList(t, "hidden", work.Hidden, "assume", "skip")
	equal(t, "tree", work.Tree, s.addAll())
	contains(t, must(s.Repo.Shared().Line(ctx, "ls-tree",
		must(s.snapshot().Work(ctx, WorkOptions{Ignored: true}))[0].Tree)), "x.log")
}

func TestANestedRepositorysFilesAreTaken(t *testing.T) {
	t.Parallel()
	s := newSpace(t, gittest.New(t, nil))
	for _, name := range []string{"added", "untracked"} {
		s.git("clone", "-q", gittest.New(t, files{"f": name}), name)
	}
	s.git("add", "added")
	equal(t, "files", s.stored("ls-tree", "-r", "--name-only", s.works()[0].Tree), "added/f\nuntracked/f")
	s.git("submodule", "add", "-q", gittest.New(t, files{"f": ""}), "proper")
	work := s.works()[0]
	equalList(t, "foreign", work.Foreign, "proper")
	contains(t, s.stored("ls-tree", work.Tree, "proper"), ModeGitlink)
}

func TestSkippedPathsComeFromTheIndexAndAreNamed(t *testing.T) {
	t.Parallel()
	s := newSpace(t, gittest.New(t, files{".gitignore": "cache/\n"}))
	s.write(files{"big": "committed", "cache/kept": "", "cache/edited": ""})
	s.git("add", "-f", ".")
	snapshot := s.snapshot()
	snapshot.Changes = []Change{{Path: "cache/edited", Object: s.git("rev-parse", ":big")}}
	snapshot.Skipped = []string{"big", "cache", "data.csv"}
	work := must(snapshot.Work(testContext(t), WorkOptions{}))[0]
	equal(t, "difference from the index", s.stored("diff", "--name-status", work.State.Index, work.Tree),
		"M\tcache/edited")
	equalList(t, "uncaptured", work.Uncaptured, "big", "data.csv")
}

func TestAChangeOutsideTheWorkspaceIsRefused(t *testing.T) {
	t.Parallel()
	s := newSpace(t, gittest.New(t, files{"a": "a"}))
	snapshot, blob := s.snapshot(), s.git("rev-parse", "HEAD:a")
	for _, name := range []string{"../x", "/x", "a/../../x", "", "a\x00b"} {
		snapshot.Changes = []Change{{Path: name, Object: blob}}
		_, err := snapshot.Work(testContext(t), WorkOptions{})
		wantFault(t, err, fault.PathEscape)
	}
	snapshot.Changes = []Change{{Path: "x/.GIT/config", Object: blob}, {Path: "copy", Object: blob}}
	equalList(t, "uncommitted", must(snapshot.Uncommitted(testContext(t))), "copy")
}

func TestOnlyOldScratchDirectoriesAreSwept(t *testing.T) {
	t.Parallel()
	dir, long := t.TempDir(), time.Now().Add(-2*time.Hour)
	gittest.Write(t, dir, files{scratchPrefix + "old/tree/f": "", scratchPrefix + "new/tree/f": "", "other/tree/f": ""})
	check(t, os.Chtimes(filepath.Join(dir, scratchPrefix+"old"), long, long))
	check(t, os.Chtimes(filepath.Join(dir, "other"), long, long))
	equal(t, "swept", SweepScratch(dir), 1)
	equalList(t, "left", must(fs.Glob(os.DirFS(dir), "*")), scratchPrefix+"new", "other")
}

func TestAFileThatGitCannotConvertIsUncommitted(t *testing.T) {
	t.Parallel()
	dir := gittest.New(t, files{".gitattributes": "a filter=broken\n", "a": "1"})
	s := newSpace(t, dir)
	s.write(files{"a": "2", "new": "new"})
	snapshot, objects := s.snapshot(), s.git("count-objects")
	gittest.Git(t, dir, "config", "filter.broken.clean", "false")
	gittest.Git(t, dir, "config", "filter.broken.required", "true")
	equalList(t, "uncommitted", must(snapshot.Uncommitted(testContext(t))), "a", "new")
	equal(t, "objects", s.git("count-objects"), objects)
	if _, err := snapshot.Work(testContext(t), WorkOptions{}); err == nil {
		t.Error("a tree was made without the required filter")
	}
}

func TestLargeFileSupportWritesNoConfigAndNoHooks(t *testing.T) {
	t.Parallel()
	need.Program(t, "git-lfs")
	dir := gittest.New(t, nil)
	gittest.Git(t, dir, "config", "filter.lfs.process", "git-lfs filter-process")
	s, config := newSpace(t, dir), gittest.Read(t, dir, ".git/config")
	s.write(files{".gitattributes": "*.bin filter=lfs\n", "a.bin": "large"})
	contains(t, s.stored("cat-file", "blob", s.works()[0].Tree+":a.bin"), "oid sha256:")
	check(t, must(prepare(t, s, MergeRequest{Into: "main"})).Apply(testContext(t)))
	equal(t, "merged", gittest.Read(t, dir, "a.bin"), "large")
	equal(t, "checked out again", gittest.Read(t, namedSpace(t, dir, "again").Tree, "a.bin"), "large")
	equal(t, "config", gittest.Read(t, dir, ".git/config"), config)
	equal(t, "hooks", exists(dir+"/.git/hooks"), false)
}
