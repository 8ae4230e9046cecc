package scan_test

import (
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/tree/scan"
)

const tag = "Signature: 8a477f597d28d172789f06886806bc55\n"

func TestFolderIsACacheOnlyByProof(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ file, proof, content string }{
		{"target/run.csv", "Cargo.toml", ""},
		{"web/node_modules/x.js", "web/package.json", "{}"},
		{"node_modules/x.js", "node_modules/.package-lock.json", "{}"},
		{".venv/x.py", ".venv/pyvenv.cfg", ""},
		{"out/x", "out/CACHEDIR.TAG", tag},
	} {
		for _, watches := range []int{-1, 100} {
			root := gittest.Dir(t)
			gittest.Write(t, root, map[string]string{
				".gitignore": "target\nnode_modules\n.venv\nout\n", c.file: "1", "out/CACHEDIR.TAG": "no signature",
			})
			s := scan.New(scan.Options{Root: root, Worktrees: []scan.Worktree{{}}, Watches: watches}, nil, nil)
			defer s.Close()
			if !scan.Find(found(t, s), c.file).HasBytes() {
				t.Errorf("%s is skipped without %s", c.file, c.proof)
			}
			gittest.Write(t, root, map[string]string{c.proof: c.content})
			if scan.Find(found(t, s), scan.Parent(c.file)).Skip != scan.Rebuildable {
				t.Errorf("%s is not skipped with %s", c.file, c.proof)
			}
			must(t, os.Remove(filepath.Join(root, c.proof)))
			if !scan.Find(found(t, s), c.file).HasBytes() {
				t.Errorf("%s is still skipped after %s has gone", c.file, c.proof)
			}
		}
	}
}

// A scan misses the proof if the folder is moved away under it, and nothing then says so.
func TestFolderThatSeemedNoCacheIsJudgedAgainWhenItChanges(t *testing.T) {
	t.Parallel()
	root := gittest.Dir(t)
	gittest.Write(t, root, map[string]string{".gitignore": "node_modules\n", "node_modules/x.js": "1"})
	s := scan.New(scan.Options{Root: root, Worktrees: []scan.Worktree{{}}, Watches: -1}, nil, nil)
	defer s.Close()
	found(t, s)
	gittest.Write(t, root, map[string]string{"package.json": "{}", "node_modules/y.js": "1"})
	records, err := s.Scan(t.Context(), scan.Request{Partial: true, Paths: []string{"node_modules/y.js"}})
	must(t, err)
	skipped := func(r scan.Record) bool { return r.Path == "node_modules" && r.Skip == scan.Rebuildable }
	if !slices.ContainsFunc(records, skipped) {
		t.Errorf("it is still held: %v", records)
	}
}

func TestBytecodeFolderIsHeldOnceItHasAnotherFile(t *testing.T) {
	t.Parallel()
	root := gittest.Dir(t)
	gittest.Write(t, root, map[string]string{".gitignore": "__pycache__\n", "__pycache__/a.cpython-313.pyc": "1"})
	s := scan.New(scan.Options{Root: root, Worktrees: []scan.Worktree{{}}, Watches: 100}, nil, nil)
	defer s.Close()
	if scan.Find(found(t, s), "__pycache__").Skip != scan.Rebuildable {
		t.Error("bytecode is held")
	}
	gittest.Write(t, root, map[string]string{"__pycache__/notes.txt": "mine"})
	if !scan.Find(found(t, s), "__pycache__/notes.txt").HasBytes() {
		t.Error("the notes are skipped")
	}
}

func TestNoFolderHidesAFileThatGitDoesNotIgnore(t *testing.T) {
	t.Parallel()
	root := gittest.New(t, nil)
	gittest.Write(t, root, map[string]string{
		"pkg/Cargo.toml": "", "pkg/target/t.go": "1", "pkg/target/t.o": "1", "pkg/target/debug/d.go": "1",
		"pkg/target/debug/d.o": "1", ".berth-restore/x.go": "1",
	})
	lines := []string{
		"*", "!*/", "!*.go", "target", "target/", "**/target/*", "pkg/target/**", "!pkg/target/t.go",
		"!**/debug", "debug/",
		"?", "[!a-z]*", "**/target/?", "!pkg/*/*.o", "*/", "!pkg/**", "!/t.go",
	}
	random, skipped := rand.New(rand.NewPCG(3, 0)), 0
	some := func(most int) (text string) {
		for range random.IntN(most + 1) {
			text += lines[random.IntN(len(lines))] + "\n"
		}
		return text
	}
	rules := map[string]string{".gitignore": "*\n!*/\n!*.go\n"}
	for range 100 {
		gittest.Write(t, root, rules)
		must(t, scan.Sweep(root))
		records := found(t, scan.New(scan.Options{Root: root, Worktrees: []scan.Worktree{{}}}, nil, nil))
		for name := range strings.FieldsSeq(gittest.Git(t, root, "ls-files", "--others", "--exclude-standard")) {
			if !scan.Find(records, name).HasBytes() {
				t.Fatalf("%s is hidden under %q", name, slices.Collect(maps.Values(rules)))
			}
		}
		if !scan.Find(records, ".berth-restore/x.go").HasBytes() {
			t.Fatal("a folder with a name like berth's own is not held")
		}
		if slices.ContainsFunc(records, func(r scan.Record) bool { return r.Skip == scan.Rebuildable }) {
			skipped++
		}
		rules = map[string]string{".gitignore": some(4), "pkg/target/.gitignore": some(2)}
	}
	if skipped == 0 {
		t.Error("no rules had a folder skipped")
	}
}

// found returns the last record that a scan gives of each path.
func found(t *testing.T, s *scan.Scanner) []scan.Record {
	t.Helper()
	records, err := s.Scan(t.Context(), scan.Request{})
	must(t, err)
	last := map[string]scan.Record{}
	for _, r := range records {
		last[r.Path] = r
	}
	records = slices.Collect(maps.Values(last))
	scan.Sort(records)
	return records
}
