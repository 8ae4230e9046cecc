package git

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/dev/gittest"
)

func TestReaderOutlastsItsGitAndAFailedRead(t *testing.T) {
	t.Parallel()
	large := strings.Repeat("large\n", 1<<16)
	root := gittest.New(t, map[string]string{"small": "small", "large": large})
	ctx := caller.WithEnv(t.Context(), gittest.Env())
	repo, err := Discover(ctx, root)
	if err != nil {
		t.Fatal(err)
	}
	r := &Reader{Repo: repo}
	defer r.Close()
	read := func(objects ...string) (starts []string, err error) {
		err = r.Read(ctx, objects, func(_ int, _ int64, content io.Reader) error {
			start, err := io.ReadAll(io.LimitReader(content, 5))
			starts = append(starts, string(start))
			return err
		})
		return starts, err
	}
	// More than a pipe holds, both ways.
	many := slices.Repeat([]string{"HEAD:small"}, 20_000)
	works := func(when string) {
		t.Helper()
		if got, err := read(append([]string{"HEAD:large"}, many...)...); err != nil || len(got) != len(many)+1 ||
			got[0] != "large" || got[len(many)] != "small" {
			t.Fatalf("%s: %d objects, %v", when, len(got), err)
		}
	}
	works("at first")
	first := r.git
	works("again")
	if r.git != first {
		t.Error("git was started again")
	}
	if err := r.git.cmd.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	works("after git was killed")
	_, err = read("HEAD:small", "HEAD:absent", "HEAD:large")
	if lacking, ok := errors.AsType[*ObjectError](err); !ok || lacking.Index != 1 {
		t.Errorf("an absent object gave %v", err)
	}
	works("after a failure")
}
