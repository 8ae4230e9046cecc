package tools_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/dev/need"
)

// onlyGit is a PATH on which there is no ripgrep.
func onlyGit(tb testing.TB) string {
	tb.Helper()
	dir := gittest.Dir(tb)
	if err := os.Symlink(need.Program(tb, "git"), filepath.Join(dir, "git")); err != nil {
		tb.Fatal(err)
	}
	return "PATH=" + dir
}

func searchTree(t *testing.T, env ...string) *bench {
	t.Helper()
	var long strings.Builder
	for i := 1; i <= 60_000; i++ {
		fmt.Fprintf(&long, "row %d\n", i)
	}
	b := open(t, files{
		".gitignore": "build/\n*.log\n", ".github/workflows/ci.yml": "needle: 1\n",
		"a.go":     "one\nneedle(x)\nthree\nfour\nfive\nNeedle\n",
		"src/b.ts": "\xef\xbb\xbfneedle\r\ntwo\r\n", "src/deep/c.go": "x needle", "src/.gitignore": "!keep.log\n",
		"src/keep.log": "needle\n", "bin": "needle\x00",
		"min.js": strings.Repeat("a", 500_000) + "haystack" + strings.Repeat("b", 500_000), "rows": long.String(),
		"secrets/key": "needle\n", "-odd\nname": "odd\n",
	}, "[rules]\ndeny = ['Read(secrets/**)']", env...)
	gittest.Write(t, b.root, files{"build/out.go": "needle\n", "build/x.log": "needle\n", "run.log": "needle\n"})
	return b
}

func TestGrepGivesTheSameWithAndWithoutRipgrep(t *testing.T) {
	t.Parallel()
	t.Run("ripgrep", func(t *testing.T) {
		t.Parallel()
		// The wrapper shows that ripgrep ran, and took every pattern.
		dir := gittest.Dir(t)
		script := fmt.Sprintf("#!/bin/sh\n%s \"$@\"\ns=$?\necho status $s >> \"$TMPDIR/rg\"\nexit $s\n",
			need.Program(t, "rg"))
		if err := os.WriteFile(filepath.Join(dir, "rg"), []byte(script), 0o755); err != nil {
			t.Fatal(err)
		}
		b := searchTree(t, "PATH="+dir+":"+os.Getenv("PATH"))
		grepCases(b)
		b.ok("Bash", args{"command": `sort -u "$TMPDIR/rg"`}, "status 0", "!status 2")
	})
	t.Run("built-in", func(t *testing.T) {
		t.Parallel()
		grepCases(searchTree(t, onlyGit(t)))
	})
}

func grepCases(b *bench) {
	content := func(a args) args {
		a["output_mode"] = "content"
		return a
	}
	for _, c := range []struct {
		args args
		want string
	}{
		{args{"pattern": "needle"}, ".github/workflows/ci.yml\na.go\nsrc/b.ts\nsrc/deep/c.go\nsrc/keep.log"},
		{args{"pattern": "needle", "glob": "*.go"}, "a.go\nsrc/deep/c.go"},
		{args{"pattern": "needle", "glob": "*.{ts,log} !keep.*"}, "src/b.ts"},
		{args{"pattern": "needle", "glob": "src/**/*.go", "path": "src"}, "src/deep/c.go"},
		{args{"pattern": "needle", "type": "yaml"}, ".github/workflows/ci.yml"},
		{args{"pattern": "needle", "path": "build"}, "build/out.go\nbuild/x.log"},
		{args{"pattern": "needle", "path": "run.log"}, "run.log"},
		{args{"pattern": "needle", "head_limit": 1, "offset": 1}, "a.go"},
		{args{"pattern": "^needle$"}, "src/b.ts\nsrc/keep.log"},
		{args{"pattern": `\bx\s+\w+|\/nothing`}, "src/deep/c.go"},
		{args{"pattern": "odd"}, `"-odd\nname"`},
		{args{"pattern": "NEEDLE", "-i": true, "output_mode": "count", "glob": "a.go"}, "a.go:2"},
		{content(args{"pattern": `needle\(|Needle`, "-C": 1}),
			"a.go-1-one\na.go:2:needle(x)\na.go-3-three\n--\na.go-5-five\na.go:6:Needle"},
		{content(args{"pattern": "^t[^x]o$", "-n": false, "-B": 5}), "src/b.ts-needle\nsrc/b.ts:two"},
		{content(args{"pattern": `needle\ntwo`, "multiline": true}), "src/b.ts:1:needle\nsrc/b.ts:2:two"},
		{content(args{"pattern": "^row 59999$", "-A": 3, "-B": 1}),
			"rows-59998-row 59998\nrows:59999:row 59999\nrows-60000-row 60000"},
		{content(args{"pattern": "^row", "offset": 50_000, "head_limit": 1}), "rows:50001:row 50001"},
	} {
		if got, _, _ := strings.Cut(b.ok("Grep", c.args), "\n["); got != c.want {
			b.Errorf("%v:\ngot  %q\nwant %q", c.args, got, c.want)
		}
	}
	if text := b.ok("Grep", content(args{"pattern": "haystack"}), "aaahaystackbbb", "of 1000008"); len(text) > 1000 {
		b.Errorf("a huge line gave %d bytes", len(text))
	}
	if text := b.ok("Grep", content(args{"pattern": "row", "head_limit": 0}),
		"Continue with offset="); len(text) > 32_000 {
		b.Errorf("an unlimited search gave %d bytes", len(text))
	}
	b.ok("Grep", args{"pattern": "absent"}, "No matches", "not searched: build/, run.log")
	b.fails(fault.Denied, "Grep", args{"pattern": "needle", "path": "secrets/key"}, "Read(secrets/**)")
	b.fails(fault.Invalid, "Grep", args{"pattern": "a("}, "missing closing )")
	b.fails(fault.Invalid, "Grep", args{"pattern": "a", "type": "cobol"}, "rust")
	b.fails(fault.NotFound, "Grep", args{"pattern": "a", "path": "nowhere"})
}

func TestGlobIncludesDotfilesAndSaysWhatItLeftOut(t *testing.T) {
	t.Parallel()
	b := searchTree(t)
	b.ok("Glob", args{"pattern": ".github/workflows/*.yml"}, ".github/workflows/ci.yml")
	b.ok("Glob", args{"pattern": "**/*.{go,yml}"}, ".github/workflows/ci.yml\na.go\nsrc/deep/c.go\n",
		"not searched: build/.")
	b.ok("Glob", args{"pattern": "**"}, "!secrets", "!.git\n", "Read rules")
	b.ok("Glob", args{"pattern": "*/*.go", "path": "src"}, "src/deep/c.go")
	b.ok("Glob", args{"pattern": b.path("build/*")}, "build/out.go\nbuild/x.log")
	b.ok("Glob", args{"pattern": "*.ts"}, "No files match", "**/")
	b.fails(fault.Denied, "Glob", args{"pattern": "secrets/*"})
	b.fails(fault.Invalid, "Glob", args{"pattern": "a["})
	b.ok("Bash", args{"command": "mkdir many && cd many && touch $(seq 600)"})
	b.ok("Glob", args{"pattern": "many/*"}, "first 500 of 600 files")
}

// BenchmarkGrep reports the tool's time as a ratio to ripgrep's own, on the
// repository that BERTH_BENCH_REPO names.
func BenchmarkGrep(tb *testing.B) {
	repo, rg := need.Env(tb, "BERTH_BENCH_REPO"), need.Program(tb, "rg")
	for name, env := range map[string][]string{"ripgrep": nil, "built-in": {onlyGit(tb)}} {
		tb.Run(name, func(tb *testing.B) {
			b := openRepo(tb, repo, "", env...)
			compare(tb, func() { b.ok("Grep", args{"pattern": "ErrUnexpectedEOF"}) }, func() {
				b.check(exec.CommandContext(b.ctx, rg, "-l", "ErrUnexpectedEOF", b.root).Run())
			})
		})
	}
}
