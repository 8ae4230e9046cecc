package index

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth/internal/dev/gittest"
)

func load(tb testing.TB, repo string) *Index {
	tb.Helper()
	sibling := func(name string) ([]byte, error) { return os.ReadFile(filepath.Join(repo, ".git", name)) }
	ix, err := Parse([]byte(gittest.Read(tb, repo, ".git/index")), "sha1", sibling)
	if err != nil {
		tb.Fatal(err)
	}
	return ix
}

func manyFiles(tb testing.TB) string {
	files := map[string]string{}
	for i := range 300 {
		files[fmt.Sprintf("d%d/%s%03d", i/100, strings.Repeat("n", i%9*20), i)] = "x"
	}
	return gittest.New(tb, files)
}

func TestGitReadsBackWhatItWrote(t *testing.T) {
	t.Parallel()
	for name, commands := range map[string][]string{
		"version 3": {"update-index --skip-worktree d0/000", "update-index --assume-unchanged d0/009"},
		"version 4": {"-c index.threads=4 update-index --index-version 4"},
		"split": {
			"config splitIndex.maxPercentChange 100", "update-index --split-index", "rm -qr d1",
			"update-index --chmod=+x d2/297 d0/000", "mv d0/009 new",
		},
		"sparse": {"sparse-checkout set --sparse-index d1"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			repo := manyFiles(t)
			for _, command := range commands {
				gittest.Git(t, repo, strings.Fields(command)...)
			}
			view := func() string {
				return gittest.Git(t, repo, "ls-files", "-s", "-v", "--sparse") + gittest.Git(t, repo, "diff-files") +
					gittest.Git(t, repo, "write-tree")
			}
			ix, want := load(t, repo), view()
			gittest.Write(t, repo, map[string]string{".git/index": string(ix.Encode())})
			gittest.Git(t, repo, "fsck")
			if got := view(); got != want {
				t.Fatalf("got:\n%s\nwant:\n%s", got, want)
			}
		})
	}
}

func TestASparseIndexHasTheSameExtraAsAFullOne(t *testing.T) {
	t.Parallel()
	repo := manyFiles(t)
	for _, kind := range []string{"--sparse-index", "--no-sparse-index"} {
		gittest.Git(t, repo, "sparse-checkout", "set", "--cone", kind, "d1")
		if got, want := string(load(t, repo).Extra().Encode()), "0 x 4000\td0/\x000 x 4000\td2/\x00"; got != want {
			t.Errorf("%s: extra = %q, want %q", kind, got, want)
		}
	}
}

func TestAnExtraThatGitCouldNotHaveMadeIsRefused(t *testing.T) {
	t.Parallel()
	id := strings.Repeat("a", 40)
	for _, bad := range []string{
		"x", "0 x 4000\t", "0 x 1\ta", "100644 x 10000000\ta", "100644 xzz 10000000\ta",
		"40000 x" + id + " 10000000\ta", "100644 x" + id + " 0\ta",
	} {
		if _, err := ParseExtra([]byte(bad), "sha1"); err == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}

func FuzzParse(f *testing.F) {
	repo := gittest.New(f, map[string]string{"a": "a", "dir/b": "b"})
	for _, option := range []string{"--index-version=2", "--index-version=4", "--split-index"} {
		gittest.Git(f, repo, "update-index", option)
		data := []byte(gittest.Read(f, repo, ".git/index"))
		for n := 0; n < len(data); n += 7 {
			f.Add(data[:len(data)-n])
		}
	}
	shared := (&Index{
		Format: "sha1", Entries: []Entry{
			{Path: "a", ID: strings.Repeat("a", 20)}, {Path: "b", ID: strings.Repeat("b", 20)},
		},
	}).Encode()
	f.Fuzz(func(t *testing.T, data []byte) {
		ix, err := Parse(data, "sha1", func(string) ([]byte, error) { return shared, nil })
		if err != nil {
			return
		}
		again, err := Parse(ix.Encode(), "sha1", nil)
		if err != nil || again.Digest() != ix.Digest() || again.Tree() != ix.Tree() {
			t.Fatalf("the index changed on being written and read again: %v", err)
		}
	})
}
