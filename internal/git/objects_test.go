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

func TestReadObjectsStreamsManyAndNamesAnAbsentOne(t *testing.T) {
	t.Parallel()
	large := strings.Repeat("large\n", 1<<16)
	root := gittest.New(t, map[string]string{"small": "small", "large": large})
	ctx := caller.WithEnv(t.Context(), gittest.Env())
	repo, err := Discover(ctx, root)
	if err != nil {
		t.Fatal(err)
	}
	read := func(objects ...string) (starts []string, err error) {
		err = repo.ReadObjects(ctx, objects, func(_ int, _ int64, content io.Reader) error {
			start, err := io.ReadAll(io.LimitReader(content, 5))
			starts = append(starts, string(start))
			return err
		})
		return starts, err
	}
	// More than a pipe holds, both ways.
	many := slices.Repeat([]string{"HEAD:small"}, 20_000)
	got, err := read(append([]string{"HEAD:large"}, many...)...)
	if err != nil || len(got) != len(many)+1 || got[0] != "large" || got[len(many)] != "small" {
		t.Fatalf("%d objects, %v", len(got), err)
	}
	_, err = read(append([]string{"HEAD:small", "HEAD:absent", "HEAD:large"}, many...)...)
	if lacking, ok := errors.AsType[*ObjectError](err); !ok || lacking.Index != 1 {
		t.Errorf("an absent object gave %v", err)
	}
}
