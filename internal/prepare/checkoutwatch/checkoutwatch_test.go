package checkoutwatch_test

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/prepare/carry"
	"github.com/berth/berth/internal/prepare/checkoutwatch"
)

func get[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestAnswersEqualThoseOfReadingTheCheckout(t *testing.T) {
	t.Parallel()
	ctx := caller.WithEnv(t.Context(), gittest.Env())
	dir := gittest.New(t, map[string]string{
		"a": "a\n", "d/b": "b\n", "d/e/c": "c\n", ".gitignore": "node_modules/\n.env\n",
	})
	repo, patterns := get(git.Discover(ctx, dir)), []string{".env"}
	var set checkoutwatch.Set
	defer set.Close()
	set.Follow(ctx, repo, patterns)

	commands := []string{
		`echo N >> a`, `echo N > d/e/c`, `git checkout -q .`, `git add -A`, `git commit -qam N`,
		`git reset -q --soft HEAD~`, `git clean -qfd`,
		`mkdir -p x/y; echo N > x/y/z`, `mv d x/d`, `mv x/d d`, `rm -r x`, `echo N > x/d/e/N`,
		`echo x > .git/info/exclude`, `rm .git/info/exclude`,
		`echo z > x/.gitignore`, `echo N > d/.env`, `git init -q d/nested; echo N > d/nested/f`, `echo N > d/nested/g`,
		`rm -rf d/nested/.git`,
		`mkdir -p node_modules/p/lib; echo N > node_modules/p/lib/i.js`, `echo N >> node_modules/p/lib/i.js`,
		`rm -r node_modules`, `true`,
	}
	random, stamps := rand.New(rand.NewPCG(8, 1)), map[string]string{}
	sh := func(script string) string {
		cmd := exec.Command("sh", "-c", "mkdir -p .git/info; "+script)
		cmd.Dir, cmd.Env = dir, gittest.Env()
		out, _ := cmd.Output() // many do not apply
		return string(out)
	}
	for i := range 70 {
		command := strings.ReplaceAll(commands[random.IntN(len(commands))], "N", fmt.Sprint(i))
		sh(command)
		if strings.Contains(command, "git") {
			time.Sleep(25 * time.Millisecond) // or git's files are too young for any answer to be kept
		}
		got, want := slices.Sorted(slices.Values(get(set.Uncommitted(ctx, repo)))),
			slices.Sorted(slices.Values(get(repo.Uncommitted(ctx))))
		if !slices.Equal(got, want) {
			t.Fatalf("step %d, %s: uncommitted are %q, want %q", i, command, got, want)
		}
		plan := get(set.Find(ctx, repo, patterns))
		if want := get(carry.Find(ctx, repo, patterns)); !reflect.DeepEqual(plan, want) {
			t.Fatalf("step %d, %s: the plan is %+v, want %+v", i, command, plan, want)
		}
		stamp, content := set.Stamp(plan), sh("cat node_modules/p/lib/i.js")
		if was, ok := stamps[stamp]; ok && stamp != "" && was != content {
			t.Fatalf("step %d, %s: the dependencies changed and their stamp did not", i, command)
		}
		stamps[stamp] = content
	}
	if _, lost := stamps[""]; runtime.GOOS == "linux" && (lost || len(stamps) > 20) {
		t.Errorf("the stamps spare no work: %q", stamps)
	}
}
