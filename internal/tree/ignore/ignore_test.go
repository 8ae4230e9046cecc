package ignore_test

import (
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/tree/ignore"
)

func TestRandomRulesAgreeWithGitCheckIgnore(t *testing.T) {
	t.Parallel()
	dir := gittest.New(t, nil)
	gittest.Git(t, dir, "config", "core.ignoreCase", "false")
	for _, parent := range []string{"", "a/", "a/b/", "a/b/a/", "b/", "b/a/", "logs/a/"} {
		for _, name := range []string{"x.log", "ab", "Z9", "#n", "!n", "sp ", "ß", "]", "-", "*", "c"} {
			gittest.Write(t, dir, map[string]string{parent + name: ""})
		}
	}
	isDir := map[string]bool{}
	var input strings.Builder
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if name == ".git" {
			return fs.SkipDir
		}
		if name != "." {
			isDir[name] = entry.IsDir()
			input.WriteString(name + "\x00")
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}

	parts := []string{
		"a", "a", "b", "b", "c", "logs", "*", "**", "**", "***", "*.log", "?", "??", "a*", "*b", "*a*b", "l*s", "[a-c]",
		"[!a]", "[^a-b]*",
		"[]]", "[a-]", "[c-a]", "[[:upper:]][[:digit:]]", "[[:punct:]]*", "[[:nope:]]", "[a", `\#n`, "#n", `\!n`,
		`sp\ `, "sp ", `\*`, `c\`, "ß", "",
	}
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	ignoredSome := 0
	for range 120 {
		files := map[string]string{}
		for _, name := range []string{".git/info/exclude", ".gitignore", "a/.gitignore", "a/b/.gitignore"} {
			files[name] = pick("", "", "\ufeff")
			for range random.IntN(5) {
				line := pick("", "", "!") + pick("", "", "/") + pick(parts...)
				for random.IntN(5) < 2 {
					line += "/" + pick(parts...)
				}
				files[name] += line + pick("", "", "", "/", "  ") + pick("\n", "\r\n")
			}
		}
		gittest.Write(t, dir, files)
		listed, err := git.In(dir).WithStdin(strings.NewReader(input.String())).
			Fields(caller.WithEnv(t.Context(), gittest.Env()), "check-ignore", "--no-index", "--stdin", "-z")
		if err != nil && !git.Exited(err, 1) {
			t.Fatal(err)
		}
		want := map[string]bool{}
		for _, name := range listed {
			want[name] = true
		}
		ignoredSome += min(1, len(want))
		tree := ignore.NewTree((*ignore.Rules)(nil).
			With("", []byte(files[".git/info/exclude"])), func(name string) ([]byte, error) {
			return os.ReadFile(filepath.Join(dir, name))
		})
		for name, isDir := range isDir {
			if got := tree.Ignored(name, isDir); got != want[name] {
				t.Fatalf("%q: ignored = %v, git says %v, with %q", name, got, want[name], files)
			}
		}
	}
	if ignoredSome < 60 {
		t.Fatalf("only %d rounds ignored anything", ignoredSome)
	}
}

func TestManyStarsDoNotTakeExponentialTime(t *testing.T) {
	t.Parallel()
	rules := (*ignore.Rules)(nil).With("", []byte(strings.Repeat("*a", 60)+"b\n"+strings.Repeat("**/a/", 60)+"b\n"))
	for _, name := range []string{strings.Repeat("a", 250), strings.Repeat("a/", 250) + "a"} {
		if rules.Match(name, false) || !rules.Match(name[:len(name)-1]+"b", false) {
			t.Errorf("wrong answer for %q", name)
		}
	}
}
