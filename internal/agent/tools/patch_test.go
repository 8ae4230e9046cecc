package tools_test

import (
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/dev/need"
	"github.com/berth/berth/internal/dev/netnstest"
)

// patchCase is a patch with the files before and after it. A patch that fails
// leaves them as they were.
type patchCase struct {
	before files
	body   string
	after  files
	// says is part of the result.
	says string
	// codex is what Codex leaves, where docs/tools.md lists a difference.
	codex files
}

const update = "*** Update File: f\n"

var patchCases = map[string]patchCase{
	"indented headers": {
		before: files{"f": "1\n"}, body: "  *** Add File: g \n+2\n\t*** Delete File: f", after: files{"g": "2\n"},
	},
	"a header as context": {
		before: files{"f": "*** Delete File: f\n1\n"}, body: update + " *** Delete File: f\n-1",
		after: files{"f": "*** Delete File: f\n"},
	},
	"an environment":  {body: "*** Environment ID: box\n*** Add File: f\n+1", after: files{"f": "1\n"}},
	"add over a file": {before: files{"f": "1\n"}, body: "*** Add File: f\n+2", after: files{"f": "2\n"}},
	"move onto a file": {
		before: files{"f": "1\n", "d/g": "0\n"}, body: update + "*** Move to: d/g\n-1\n+2", after: files{"d/g": "2\n"},
	},
	"delete, then add": {
		before: files{"f": "1\n"}, body: "*** Delete File: f\n*** Add File: f\n+2", after: files{"f": "2\n"},
	},
	"add, then delete": {body: "*** Add File: f\n+2\n*** Delete File: f", after: files{}},
	"two updates": {
		before: files{"f": "1\n2\n"}, body: update + "-2\n+3\n*** Update File: ./f\n-1\n+0",
		after: files{"f": "0\n3\n"},
	},
	"move, then add": {
		before: files{"f": "1\n"}, body: update + "*** Move to: g\n-1\n+2\n*** Add File: f\n+3\n*** Update File: g\n+4",
		after: files{"f": "3\n", "g": "2\n4\n"},
	},
	"other indentation": {
		before: files{"f": "\tif x {\n\t\ty\n"}, body: update + "   if x {\n-    y\n+\t\tz",
		after: files{"f": "\tif x {\n\t\tz\n"}, says: "indentation ignored",
	},
	"plain punctuation": {
		before: files{"f": "a \u2014 \u201cb\u201d\u00a0c\n"}, body: update + "-a - \"b\" c\n+d",
		after: files{"f": "d\n"}, says: "dashes",
	},
	"an exact match first": {
		before: files{"f": " x\nx\n"}, body: update + "-x\n+y", after: files{"f": " x\ny\n"}, says: "!ignored",
	},
	"an exact anchor first": {
		before: files{"f": "g:\n1\n  g:\n1\n"}, body: update + "@@   g:\n-1", after: files{"f": "g:\n1\n  g:\n"},
	},
	"the first of two matches": {
		before: files{"f": "x\n1\nx\n"}, body: update + "-x\n+y", after: files{"f": "y\n1\nx\n"},
		says: "also matches at line 3",
	},
	"the final newline as context": {before: files{"f": "1\n"}, body: update + "-1\n+2\n ", after: files{"f": "2\n"}},
	"an addition before other hunks": {
		before: files{"f": "1\n2\n"}, body: update + "@@\n+3\n@@\n-1", after: files{"f": "2\n3\n"},
	},
	"space after the end of the file": {
		before: files{"f": "1\n1\n"}, body: update + "-1\n+2\n*** End of File \n \n", after: files{"f": "1\n2\n"},
	},
	"no patch":           {before: files{"f": "1\n"}},
	"no hunk":            {before: files{"f": "1\n"}, body: "*** Update File: f"},
	"no such lines":      {before: files{"f": "1\n"}, body: update + "-2"},
	"no such file":       {body: "*** Delete File: f"},
	"delete a directory": {before: files{"d/f": "1\n"}, body: "*** Delete File: d"},

	"a later part fails": {body: "*** Add File: g\n+1\n" + update + "-1", codex: files{"g": "1\n"}},
	"move to itself": {
		before: files{"f": "1\n"}, body: update + "*** Move to: ./f\n-1\n+2", after: files{"f": "2\n"}, codex: files{},
	},
	"no final newline": {
		before: files{"f": "1"}, body: update + "-1\n+2", after: files{"f": "2"}, codex: files{"f": "2\n"},
	},
	"an anchored addition": {
		before: files{"f": "1\n3\n"}, body: update + "@@ 1\n+2", after: files{"f": "1\n2\n3\n"},
		codex: files{"f": "1\n3\n2\n"},
	},
	"an empty line ends a hunk": {
		before: files{"f": "1\n\n2\n"}, body: update + "+3\n", after: files{"f": "1\n\n2\n3\n"},
		codex: files{"f": "1\n3\n\n2\n"},
	},
}

func (c patchCase) want() files {
	if c.after == nil {
		return c.before
	}
	return c.after
}

// filesIn reads a directory, less its .git.
func filesIn(tb testing.TB, dir string) files {
	tb.Helper()
	found := files{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || name == ".git" {
			return err
		}
		content, err := os.ReadFile(filepath.Join(dir, name))
		found[name] = string(content)
		return err
	})
	if err != nil {
		tb.Fatal(err)
	}
	return found
}

// applyTo makes some files the workspace's only ones, and applies a patch.
func (b *bench) applyTo(before files, body string) (after files, text string, failed bool) {
	b.Helper()
	for name := range filesIn(b, b.root) {
		b.check(os.Remove(b.path(name)))
	}
	gittest.Write(b, b.root, before)
	b.read(slices.Collect(maps.Keys(before))...)
	result := b.call("ApplyPatch", patch(body))
	return filesIn(b, b.root), result.Text, result.IsError
}

func TestPatchesInCodexsFormatApply(t *testing.T) {
	t.Parallel()
	b := open(t, files{"f": "\n"}, "")
	for name, c := range patchCases {
		got, text, failed := b.applyTo(c.before, c.body)
		if !maps.Equal(got, c.want()) || failed != (c.after == nil) {
			t.Errorf("%s: left %q, and said %s", name, got, text)
		}
		b.has(text, c.says)
	}
}

func TestAPatchReplacesOnlyWhatWasRead(t *testing.T) {
	t.Parallel()
	b := open(t, files{"f": "1\n", "unread": "work\n"}, "")
	b.check(os.Symlink("unread", b.path("link")))
	b.read("f")
	b.fails(fault.StaleRead, "ApplyPatch", patch("*** Add File: unread\n+2"))
	b.fails(fault.StaleRead, "ApplyPatch", patch(update+"*** Move to: unread\n-1"), "would replace unread")
	b.ok("ApplyPatch", patch("*** Delete File: link\n*** Add File: link\n+2"))
	b.holds(files{"f": "1\n", "unread": "work\n", "link": "2\n"})
}

func TestRealCodexAppliesPatchesAlike(t *testing.T) {
	programs := need.Env(t, "BERTH_TEST_AGENTS")
	if !netnstest.Enter(t) {
		return
	}
	t.Setenv("PATH", programs+":"+os.Getenv("PATH"))
	t.Setenv("CODEX_HOME", t.TempDir())
	codex := func(before files, body string) (after files, failed bool) {
		cmd := exec.CommandContext(t.Context(), "codex", "--codex-run-as-apply-patch", fmt.Sprint(patch(body)["patch"]))
		cmd.Dir = t.TempDir()
		gittest.Write(t, cmd.Dir, before)
		failed = cmd.Run() != nil
		return filesIn(t, cmd.Dir), failed
	}
	for name, c := range patchCases {
		want := c.want()
		if c.codex != nil {
			want = c.codex
		}
		if got, _ := codex(c.before, c.body); !maps.Equal(got, want) {
			t.Errorf("%s: Codex left %q, not %q", name, got, want)
		}
	}

	b, random, accepted := open(t, files{"f": "\n"}, ""), rand.New(rand.NewPCG(1, 2)), 0
	for range 200 {
		before, body := randomUpdate(random)
		want, refused := codex(before, body)
		if refused {
			continue
		}
		accepted++
		if got, text, _ := b.applyTo(before, body); !maps.Equal(got, want) {
			t.Errorf("%q of %q: left %q, where Codex leaves %q: %s", body, before, got, want, text)
		}
	}
	if accepted < 50 {
		t.Errorf("Codex accepted only %d patches", accepted)
	}
}

// randomUpdate returns a file of few kinds of lines, and hunks that mostly fit it.
func randomUpdate(random *rand.Rand) (before files, body string) {
	kinds := []string{"a", "a ", "  a", "b", "\tb", "c-d", "c\u2013d", "e", "f", ""}
	some := func() string { return kinds[random.IntN(len(kinds))] }
	var lines []string
	for range 8 {
		lines = append(lines, some())
	}
	body = strings.TrimSuffix(update, "\n")
	for at := random.IntN(4); at < len(lines); at += random.IntN(4) {
		body += "\n@@"
		if at > 0 && random.IntN(3) == 0 {
			body += " " + lines[at-1]
		}
		for end := min(at+1+random.IntN(3), len(lines)); at < end; at++ {
			line := lines[at]
			if random.IntN(8) == 0 {
				line = some()
			}
			body += "\n" + []string{" ", "-", "+new\n "}[random.IntN(3)] + line
		}
	}
	return files{"f": strings.Join(lines, "\n") + "\n"}, body
}
