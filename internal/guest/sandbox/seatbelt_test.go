package sandbox

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the golden profiles")

func TestSeatbeltProfiles(t *testing.T) {
	base := Policy{
		Read:  []string{"/usr", "/opt", "/Users/u/.rustup", "/opt/repo/.git/objects"},
		Write: []string{"/Users/u/state/w/work", "/Users/u/state/w/git", "/Users/u/state/w/tmp"},
		Hide:  []string{"/Users/u", "/Users/u/state", "/opt/repo"},
		Work:  []string{"/Users/u/state/w/git"},
		Guarded: []Guarded{
			{Path: "/Users/u/state/w/work/lib/sub/.git"},
			{Path: "/Users/u/state/w/git/config", Kind: GuardGitConfig},
			{Path: "/Users/u/state/w/git/hooks", Kind: GuardEmptyDir},
		},
		ClosedPorts: []int{24817},
	}
	for name, policy := range map[string]Policy{
		"ordinary": base,
		"scoped":   base.Narrow("/Users/u/state/w/work", []string{"/Users/u/state/w/work/dist"}),
	} {
		path, got := "testdata/"+name+".sb", strings.ReplaceAll(strings.Join(policy.seatbeltArgs(), "\n"),
			"-D\n", "-D ")
		if *update {
			if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if want, err := os.ReadFile(path); got != string(want) {
			t.Errorf("%s differs (%v); run with -update and read the diff. Now:\n%s", path, err, got)
		}
	}
}

func TestAFileNameIsNeverProfileText(t *testing.T) {
	const path = `/a")) (allow default) %s ;`
	args := (&Policy{Read: []string{path}}).seatbeltArgs()
	if strings.Contains(args[len(args)-1], "allow default") || !slices.Contains(args, "P0="+path) {
		t.Errorf("%q", args)
	}
}
