package race

import (
	"strings"
	"testing"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/state/record"
)

func TestTheSmallestPassingChangeWins(t *testing.T) {
	// Each beats all that come after it, wherever it stands.
	ranked := []api.Attempt{
		{Name: "one file", Passed: true, Files: 1, Added: 1, Deleted: 1},
		{Name: "two files", Passed: true, Files: 2, Added: 2},
		{Name: "more lines", Passed: true, Files: 1, Deleted: 3},
		{Name: "binary", Passed: true, Files: 1, Binary: 1},
	}
	for i, better := range ranked {
		for _, worse := range append(ranked[i+1:len(ranked):len(ranked)], api.Attempt{Name: "failed", Files: 1},
			api.Attempt{Name: "idle", Passed: true}) {
			for _, field := range [][]api.Attempt{{better, worse}, {worse, better}} {
				if got := Winner(field); got == nil || got.Name != better.Name {
					t.Errorf("%q did not beat %q", better.Name, worse.Name)
				}
			}
		}
	}
	if tied := []api.Attempt{ranked[0], ranked[0]}; Winner(tied) != &tied[0] {
		t.Error("a tie did not go to the first")
	}
}

func TestTheLongestNameLeavesRoomForItsAttempts(t *testing.T) {
	if err := record.CheckName(Name(strings.Repeat("a", 64), 9999, config.MaxAttempts)); err != nil {
		t.Error(err)
	}
}
