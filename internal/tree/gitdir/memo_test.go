package gitdir

import (
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/dev/need"
	"github.com/berth/berth/internal/tree/scan"
)

func TestMemoNoticesWhateverALookWould(t *testing.T) {
	t.Parallel()
	repo := gittest.New(t, map[string]string{"a": "a"})
	if !scan.KeepsTimes(repo) {
		need.Skip(t, "needs a file system with exact change times")
	}
	gittest.Commit(t, repo, "Second", map[string]string{"a": "b"})
	gittest.Git(t, repo, "branch", "deep/er/side")
	gittest.Git(t, repo, "pack-refs")
	at := Location{Path: filepath.Join(repo, ".git"), Format: "sha1", Branch: "refs/heads/main"}
	if err := Repair(at, 0, map[string][]byte{Alternates: nil}); err != nil {
		t.Fatal(err)
	}
	var memo Memo
	look := func() Look {
		t.Helper()
		got, err := memo.Look(at, Look{})
		want, _ := With(at, func(d *Dir) (Look, error) { return d.Look(Look{}), nil })
		if err != nil || got != want {
			t.Fatalf("got %+v, %v\nwant %+v", got, err, want)
		}
		return got
	}
	for _, step := range [][2]string{
		{"echo c >a; git add a"},
		{"git commit -qm Third"},
		{"git branch -f deep/er/side HEAD"},
		{"git rev-parse HEAD~ >.git/refs/heads/deep/er/side"}, // in place
		{"git tag v1"},
		{"echo d >a; git stash -q"},
		{"echo >>.git/logs/refs/stash"},
		{"git pack-refs --all"},
		{"echo 'ref: refs/heads/deep/er/side' >.git/HEAD"},
		{"git update-ref HEAD main"},
		{"touch .git/index.lock", "rm .git/index.lock"},
		{"git bisect start", "git bisect reset"},
		{"mv .git/objects/info/alternates aside", "mv aside .git/objects/info/alternates"},
	} {
		for deadline := time.Now().Add(time.Minute); memo.paths == nil; time.Sleep(10 * time.Millisecond) {
			look()
			if time.Now().After(deadline) {
				t.Fatal("nothing is remembered")
			}
		}
		for _, script := range step {
			before := look()
			sh := exec.CommandContext(t.Context(), "sh", "-ec", script)
			sh.Dir, sh.Env = repo, gittest.Env()
			if out, err := sh.CombinedOutput(); err != nil {
				t.Fatalf("%s: %v\n%s", script, err, out)
			}
			if look() == before && script != "" {
				t.Errorf("%s changed nothing", script)
			}
		}
	}
}
