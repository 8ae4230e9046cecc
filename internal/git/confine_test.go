package git

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/dev/need"
)

// witness is a script that leaves a trace when it runs.
type witness string

func newWitness(t *testing.T) witness { return witness(filepath.Join(gittest.Dir(t), "ran")) }

// plant writes the script, which goes on with then, as an executable file.
func (w witness) plant(t *testing.T, dir, name, then string) {
	t.Helper()
	gittest.Write(t, dir, files{name: "#!/bin/sh\necho \"$0\" >> '" + string(w) + "'\n" + then + "\n"})
	check(t, os.Chmod(filepath.Join(dir, name), 0o755))
}

func (w witness) silent(t *testing.T) {
	t.Helper()
	if trace, err := os.ReadFile(string(w)); err == nil {
		t.Fatalf("these ran on the host:\n%s", trace)
	}
}

func TestHooksInTheConfigurationNeverRun(t *testing.T) {
	t.Parallel()
	ctx, ran := testContext(t), newWitness(t)
	dir := gittest.New(t, files{"a": "a\n"})
	ran.plant(t, dir, "h.sh", "")
	gittest.Commit(t, dir, "Add a hook", nil)
	s := newSpace(t, dir)
	ran.plant(t, s.Tree, "h.sh", ": edited")
	head := s.commit(files{"b": "b\n"})
	ran.plant(t, s.Tree, "h.sh", ": edited again")
	snapshot := s.snapshot()
	gittest.Git(t, dir, "config", "hook.a=b.command", "./h.sh")
	for _, event := range []string{"post-index-change", "reference-transaction", "post-checkout", "post-merge"} {
		gittest.Git(t, dir, "config", "--add", "hook.a=b.event", event)
	}

	namedSpace(t, dir, "other")
	must(snapshot.Work(ctx, WorkOptions{}))
	must(snapshot.Uncommitted(ctx))
	must(s.SaveStray(ctx, head))
	check(t, must(s.PrepareMerge(ctx, MergeRequest{Head: head, Into: "main"})).Apply(ctx))
	ran.silent(t)
}

func TestAFilterNeverRunsFromTheTreeWhateverTheCommand(t *testing.T) {
	t.Parallel()
	ran := newWitness(t)
	dir := gittest.New(t, files{".gitattributes": "a filter=own\n", "a": "a\n", "clean.sh": "cat\n"})
	gittest.Git(t, dir, "config", "filter.own.clean", "sh clean.sh")
	s := newSpace(t, dir)
	// Git reads a file that is newer than the index whenever it writes the index.
	later := time.Now().Add(time.Hour)
	check(t, os.Chtimes(filepath.Join(s.Tree, "a"), later, later))
	s.write(files{"b": "b\n"})
	s.git("add", "-A")
	ran.plant(t, s.Tree, "clean.sh", "cat")

	check(t, os.WriteFile(filepath.Join(s.Admin, "index.lock"), nil, 0o600))
	saved := must(s.SaveStray(testContext(t), s.Base))
	equal(t, "what was staged", must(s.Repo.Shared().Line(testContext(t), "cat-file", "blob", saved.Index+":b")), "b")
	check(t, s.AsRepo().Git().Run(testContext(t), "status"))
	ran.silent(t)
}

func TestARelativePathEntryFindsNothingInTheTree(t *testing.T) {
	t.Parallel()
	s := newSpace(t, gittest.New(t, files{"a": "a\n"}))
	s.write(files{"libc.so.6": "the loader stops at this"})
	ctx := caller.WithEnv(t.Context(), append(gittest.Env(), "PATH=:.:/bin:bin", "LD_LIBRARY_PATH=/nowhere:"))
	equal(t, "PATH", caller.Environ(s.Git().environ(ctx)).Get("PATH"), "/bin")

	ctx = caller.WithEnv(ctx, append(caller.Env(ctx), "PATH="+os.Getenv("PATH")))
	must(s.snapshot().Work(ctx, WorkOptions{}))
	check(t, s.Git().Run(ctx, "ls-files"))
}

func TestAPartialCloneFetchesFromTheCheckout(t *testing.T) {
	t.Parallel()
	ctx, ran := testContext(t), newWitness(t)
	origin := gittest.New(t, files{"a": "old\n", "serve.sh": "exec git upload-pack \"$@\"\n"})
	gittest.Commit(t, origin, "Edit", files{"a": "new\n"})
	gittest.Git(t, origin, "config", "uploadpack.allowFilter", "true")
	dir := gittest.Dir(t)
	gittest.Git(t, dir, "clone", "-q", "--filter=blob:none", "file://"+origin, ".")
	gittest.Git(t, dir, "config", "remote.origin.uploadpack", "sh serve.sh")
	s := newSpace(t, dir)
	ran.plant(t, s.Tree, "serve.sh", `exec git upload-pack "$@"`)

	check(t, s.Git().Run(ctx, "read-tree", "-m", "-u", "HEAD", "HEAD~"))
	equal(t, "a", gittest.Read(t, s.Tree, "a"), "old\n")
	ran.silent(t)
}

func TestGitLFSStartsNothingFromTheTree(t *testing.T) {
	t.Parallel()
	need.Program(t, "git-lfs")
	ctx, ran := testContext(t), newWitness(t)
	dir := gittest.New(t, files{".gitattributes": "*.bin filter=lfs\n"})
	s := newSpace(t, dir)
	ran.plant(t, s.Tree, "ext.sh", "cat")
	s.write(files{"a.bin": strings.Repeat("x", 5000)})
	// Git LFS would take this file's size for that of its input.
	gittest.Write(t, dir, files{"a.bin": "small"})
	snapshot := s.snapshot()
	gittest.Git(t, dir, "config", "filter.lfs.process", "git-lfs filter-process")
	gittest.Git(t, dir, "config", "filter.lfs.required", "true")

	works := must(snapshot.Work(ctx, WorkOptions{}))
	contains(t, must(s.Repo.Shared().Line(ctx, "cat-file", "blob", works[0].Tree+":a.bin")), "size 5000")
	check(t, snapshot.Tar(ctx, io.Discard, works))

	gittest.Git(t, dir, "config", "lfs.extension.own.clean", "sh ext.sh")
	gittest.Git(t, dir, "config", "lfs.extension.own.priority", "0")
	if _, err := snapshot.Work(ctx, WorkOptions{}); err == nil {
		t.Error("the extension was found")
	}
	ran.silent(t)
}
