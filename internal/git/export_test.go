package git

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/dev/need"
)

func TestComparisonCountsOnlyTheWorkspacesOwnWork(t *testing.T) {
	t.Parallel()
	ctx, dir := testContext(t), gittest.New(t, files{"a": "1\n2\n", "old": "moved\n"})
	s := newSpace(t, dir)
	s.commit(files{"a": "1\n3\n4\n"})
	newer := gittest.Commit(t, dir, "Theirs", files{"theirs": "x\n"})
	s.git("rebase", "-q", "main")
	s.git("mv", "old", "new")
	s.write(files{"bin": "\x00\x01"})
	works := s.works()
	equalList(t, "fork point", must(ForkPoints(ctx, works, files{".": "main"})), newer)
	c := Comparison{Worktree: s.Worktree, From: newer, To: works[0].Tree}
	want := []FileDiff{
		{Path: "a", Status: 'M', Added: 2, Deleted: 1}, {Path: "bin", Status: 'A', Binary: true},
		{Path: "new", OldPath: "old", Status: 'R'},
	}
	if got := must(c.Files(ctx)); !slices.Equal(got, want) {
		t.Errorf("files = %v, want %v", got, want)
	}
	gittest.Git(t, dir, "config", "diff.noprefix", "true")
	var patch strings.Builder
	check(t, c.Patch(ctx, &patch, true))
	check(t, In(dir).WithStdin(strings.NewReader(patch.String())).Run(ctx, "apply", "--index"))
	equal(t, "applied", gittest.Git(t, dir, "write-tree"), c.To)
}

func TestABundleCanBeClonedOrFetched(t *testing.T) {
	t.Parallel()
	ctx, dir, shallow, side := testContext(t), gittest.New(t, files{"a": "1"}), gittest.Dir(t), gittest.Dir(t)
	gittest.Commit(t, dir, "Second", nil)
	gittest.Git(t, dir, "clone", "-q", "--depth=1", "file://"+dir, shallow)
	for name, source := range map[string]string{"whole": dir, "shallow": shallow} {
		s := newSpace(t, source)
		var bundle strings.Builder
		check(t, s.Bundle(ctx, &bundle, s.commit(files{"a": name}), s.Base))
		gittest.Write(t, side, files{name: bundle.String()})
	}
	gittest.Git(t, side, "clone", "-q", "whole", "clone")
	equal(t, "cloned", gittest.Read(t, side, "clone/a"), "whole")
	gittest.Git(t, dir, "fetch", "-q", side+"/shallow", "berth/fix")
	equal(t, "fetched", gittest.Git(t, dir, "show", "FETCH_HEAD:a"), "shallow")
}

func TestATarHoldsEveryFileThatIsNotIgnored(t *testing.T) {
	t.Parallel()
	dir := withSubmodule(t)
	gittest.Commit(t, dir, "More", files{
		".gitattributes": "t export-ignore\n*.bat eol=crlf", ".gitignore": ".env", "t": "test", "x.bat": "x\n",
	})
	s := newSpace(t, dir)
	s.write(files{".env": "secret", "key": "k", "lib/l": "edited"})
	check(t, os.Chmod(s.Tree+"/key", 0o600))
	var out bytes.Buffer
	check(t, s.snapshot().Tar(testContext(t), &out, s.works()))
	got := files{}
	archive := tar.NewReader(&out)
	for header, err := archive.Next(); err == nil; header, err = archive.Next() {
		if header.Typeflag == tar.TypeReg && !strings.Contains(header.Name, ".git") {
			got[header.Name] = fmt.Sprintf("%o %s", header.Mode, must(io.ReadAll(archive)))
		}
	}
	want := files{
		"a": "644 a\n", "t": "644 test", "x.bat": "644 x\r\n", "key": "600 k", "lib/l": "644 edited",
		"lib/deep/d": "644 deep\n",
	}
	if !maps.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func push(ctx context.Context, w Worktree, req PushRequest) (*Push, error) {
	p, err := w.PreparePush(ctx, req)
	if err != nil {
		return nil, err
	}
	return p, p.Apply(ctx)
}

func TestPushWritesNoConfigAndReplacesOnlyWhenForced(t *testing.T) {
	t.Parallel()
	ctx, origin, dir := testContext(t), gittest.New(t, nil), gittest.Dir(t)
	gittest.Git(t, origin, "clone", "-q", ".", dir)
	config, s := gittest.Read(t, dir, ".git/config"), newSpace(t, dir)
	req := PushRequest{Head: s.commit(files{"a": "1"})}
	for _, want := range []bool{false, true} {
		p, err := push(ctx, s.Worktree, req)
		check(t, err)
		equal(t, "already on "+p.To.Name, p.Already, want)
	}
	s.git("commit", "-q", "--amend", "-m", "Amended")
	req.Head = s.git("rev-parse", "HEAD")
	_, err := push(ctx, s.Worktree, req)
	wantFault(t, err, fault.Mismatched)
	req.Force = true
	_, err = push(ctx, s.Worktree, req)
	check(t, err)
	equal(t, "the remote's branch", gittest.Git(t, origin, "rev-parse", s.Branch), req.Head)
	equal(t, "config", gittest.Read(t, dir, ".git/config"), config)
	req.Remote = "--exec=x"
	_, err = push(ctx, s.Worktree, req)
	wantFault(t, err, fault.Invalid)
}

func TestPushUploadsLargeFiles(t *testing.T) {
	t.Parallel()
	need.Program(t, "git-lfs")
	dir, origin := gittest.New(t, files{".gitattributes": "*.bin filter=lfs\n"}), gittest.Dir(t)
	gittest.Git(t, origin, "init", "-q", "--bare")
	gittest.Git(t, dir, "remote", "add", "origin", "file://"+origin)
	gittest.Git(t, dir, "lfs", "install", "--local", "--skip-repo")
	s := newSpace(t, dir)
	head, config := s.commit(files{"a.bin": "large"}), gittest.Read(t, dir, ".git/config")
	_, err := push(testContext(t), s.Worktree, PushRequest{Head: head})
	check(t, err)
	equal(t, "objects on the remote", len(must(filepath.Glob(origin+"/lfs/objects/*/*/*"))), 1)
	equal(t, "config", gittest.Read(t, dir, ".git/config"), config)

	check(t, os.RemoveAll(dir+"/.git/lfs"))
	gittest.Git(t, dir, "switch", "-qc", "side")
	gittest.Git(t, dir, "reset", "-q", "--soft", head)
	equal(t, "fetched for a new tree", gittest.Read(t, namedSpace(t, dir, "again").Tree, "a.bin"), "large")
}
