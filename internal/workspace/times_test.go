package workspace_test

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/dev/need"
)

// The project has sources and outputs that are tracked, untracked and ignored, an
// output that checkpoints skip, and one that is a directory.
const (
	makefile = `all: prog generated target/x dist
obj/%.o: %.src
	@mkdir -p obj; cat $< >$@
prog: obj/a.o obj/b.o obj/new.o local.conf
	@cat $^ >$@
generated: b.src
	@cat $^ >$@
target/x: a.src local.conf
	@mkdir -p target; echo 'Signature: 8a477f597d28d172789f06886806bc55' >target/CACHEDIR.TAG; cat $^ >$@
dist: a.src
	@rm -rf dist; mkdir dist; cp a.src dist/a
new.src local.conf:
	@echo 0 >$@
`
	// compareBuilds builds a copy of the tree as it is, and then from nothing.
	compareBuilds = `cp -pR . "$1/copy"; cd "$1/copy"
result() { make -s; grep '' prog generated target/x dist/a; }
got=$(result); rm -r obj prog generated target dist; clean=$(result)
[ "$got" = "$clean" ] || { echo "make gives" $got; echo "a clean build" $clean; exit 1; }`
)

// builder does random work, in a checkout and in its workspaces.
type builder struct {
	*berthtest.Rig
	*rand.Rand
	t    *testing.T
	repo string
	ws   *berth.Workspace
	did  []string
}

func newBuilder(t *testing.T, seed uint64, contract string) *builder {
	need.Program(t, "make")
	t.Parallel()
	return &builder{
		Rig: berthtest.New(t, ""), Rand: rand.New(rand.NewPCG(seed, 0)), t: t, repo: gittest.New(t, map[string]string{
			"Makefile": makefile, "a.src": "0\n", "b.src": "0\n", "generated": "0\n", "berth.toml": contract,
			".gitignore": "/obj\n/target\n/dist\n*.conf\n",
		}),
	}
}

func (b *builder) onHost(dir, script string, args ...string) {
	b.t.Helper()
	cmd := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...)
	cmd.Dir, cmd.Env = dir, gittest.Env()
	if out, err := cmd.CombinedOutput(); err != nil {
		b.t.Fatalf("%v\n%safter:\n%s", err, out, strings.Join(b.did, "\n"))
	}
}

func (b *builder) note(format string, args ...any) string {
	b.did = append(b.did, fmt.Sprintf(format, args...))
	return b.did[len(b.did)-1]
}

func (b *builder) pick(choices ...string) string { return choices[b.IntN(len(choices))] }

// edit waits for the file clock, as make itself needs a person to.
func (b *builder) edit(sources ...string) string {
	return fmt.Sprintf("sleep 0.012; echo %d >%s", b.IntN(3), b.pick(sources...))
}

func (b *builder) work() string {
	edit := b.edit("a.src", "b.src", "new.src", "local.conf")
	build := "make -s " + b.pick("", "", "", "obj/a.o", "prog", "generated", "dist")
	source := b.pick("a.src", "b.src")
	elsewhere := fmt.Sprintf(`was=$(cat %[1]s); %s; make -s; sleep 0.012; echo "$was" >%[1]s`, source, b.edit(source))
	return b.pick(edit, edit, build, build, edit+"; "+build, build+"; "+edit, elsewhere)
}

func (b *builder) check() {
	b.t.Helper()
	b.onHost(b.Info(b.ws).Path, compareBuilds, b.t.TempDir())
}

func (b *builder) anyCheckpoint() string {
	log, err := b.ws.Log(b.Ctx, api.LogRequest{})
	berthtest.Must(b.t, err)
	return log.Checkpoints[b.IntN(len(log.Checkpoints))].ID
}

func (b *builder) remove(ws *berth.Workspace) {
	_, err := ws.Remove(b.Ctx, api.RemoveRequest{Allow: []string{"dirty"}})
	berthtest.Must(b.t, err)
}

func (b *builder) fork(at string) {
	b.note("fork at %q", at)
	fork, err := b.ws.Fork(b.Ctx, api.ForkRequest{Name: fmt.Sprint("fork", len(b.did)), Checkpoint: at})
	berthtest.Must(b.t, err)
	b.remove(b.ws) // which leaves a recycled tree for the next
	b.ws = fork
}

func (b *builder) revive() {
	b.note("rm and revive")
	b.remove(b.ws)
	berthtest.Must(b.t, b.ws.Revive(b.Ctx))
}

func (b *builder) restore(id string) {
	b.note("restore %s", id)
	_, err := b.ws.Restore(b.Ctx, api.RestoreRequest{ID: id})
	berthtest.Must(b.t, err)
}

func (b *builder) undo() {
	b.note("undo")
	if _, err := b.ws.Undo(b.Ctx); !fault.Is(err, fault.NotFound) {
		berthtest.Must(b.t, err)
	}
}

func (b *builder) warm() {
	b.note("warm")
	_, err := b.Warm(b.Ctx, api.WarmRequest{Dir: b.repo})
	berthtest.Must(b.t, err)
}

func TestMakeGivesWhatACleanBuildGivesAfterGoingBack(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			b := newBuilder(t, seed, "")
			b.ws = b.New(b.repo, "task")
			for range 12 {
				for range b.IntN(3) {
					b.Sh(b.ws, b.note("%s", b.work()))
				}
				if b.IntN(5) == 0 {
					b.onHost(b.Info(b.ws).Path, b.note("%s # between steps", b.edit("a.src", "b.src")))
				}
				switch b.IntN(10) {
				case 0:
					b.fork("")
				case 1:
					b.fork(b.anyCheckpoint())
				case 2:
					b.revive()
				case 3, 4, 5:
					b.restore(b.anyCheckpoint())
				default:
					b.undo()
				}
				b.check()
			}
		})
	}
}

func TestMakeGivesWhatACleanBuildGivesInANewWorkspace(t *testing.T) {
	b := newBuilder(t, 0, `carry = ["obj", "dist", "local.conf"]`)
	b.warm()
	for i := range 6 {
		if i%3 == 2 {
			b.onHost(b.repo, b.note("make -s; git commit -qam Work --allow-empty"))
		}
		for range 3 {
			b.onHost(b.repo, b.note("%s", b.work()))
		}
		var err error
		b.note("new, dirty: %v", i%2 == 1)
		b.ws, err = b.Create(b.Ctx, api.CreateRequest{Dir: b.repo, Name: fmt.Sprint("task", i), Dirty: i%2 == 1})
		berthtest.Must(t, err)
		b.check()
		b.remove(b.ws)
	}
}

func TestUndoOfABuildDoesNotLeaveTheOldProgramLookingNew(t *testing.T) {
	b := newBuilder(t, 0, "")
	b.ws = b.New(b.repo, "task")
	for _, step := range []string{"make", "sleep 0.012; echo 1 >a.src; echo 1 >b.src", "make"} {
		b.Sh(b.ws, step)
	}
	b.undo()
	equal(t, "the program", b.Sh(b.ws, "make -s; cat prog generated dist/a | xargs"), "1 1 0 0 1 1")
}

func TestBuildThatWasUpToDateStaysSo(t *testing.T) {
	b := newBuilder(t, 0, "")
	b.ws = b.New(b.repo, "task")
	b.Sh(b.ws, "echo 1 >a.src; echo 1 >b.src; sleep 0.012; make -s new.src local.conf; sleep 0.012")
	b.Sh(b.ws, "for goal in obj/a.o obj/b.o obj/new.o prog generated; do make -s $goal; sleep 0.012; done")
	built, err := b.ws.Checkpoint(b.Ctx, api.CheckpointRequest{})
	berthtest.Must(t, err)
	b.Sh(b.ws, "echo 2 >a.src")
	for _, goBack := range []func(){
		b.undo,
		func() { b.Sh(b.ws, "sleep 0.012; echo 2 >b.src; make -s"); b.restore(built.ID) },
		func() { b.fork("") },
		b.revive,
	} {
		goBack()
		b.onHost(b.Info(b.ws).Path, "make -q prog generated")
	}
}

func TestCachedOutputsLookNoNewerThanTheSourcesOfASpare(t *testing.T) {
	b := newBuilder(t, 0, "")
	b.warm()
	gittest.Commit(t, b.repo, "Set up", map[string]string{
		"berth.toml": "[[setup]]\nrun = 'make obj/a.o'\ninputs = ['Makefile']\noutputs = ['obj']\n",
	})
	two := 2
	_, err := b.Warm(b.Ctx, api.WarmRequest{Dir: b.repo, Count: &two})
	berthtest.Must(t, err)
	// Another commit's a.src gets into the cache, under the same key.
	gittest.Commit(t, b.repo, "Move on", map[string]string{"a.src": "1\n", "Makefile": makefile + "\n"})
	b.New(b.repo, "ahead")
	gittest.Commit(t, b.repo, "Go back", map[string]string{"a.src": "0\n"})
	b.ws = b.New(b.repo, "task")
	equal(t, "the cached output", b.Sh(b.ws, "cat obj/a.o"), "1")
	b.check()
}

func TestDependenciesLookOlderThanALockFileThatTheyDoNotMatch(t *testing.T) {
	b := newBuilder(t, 0, "")
	gittest.Commit(t, b.repo, "Lock", map[string]string{"yarn.lock": "1\n", ".gitignore": "node_modules\n"})
	b.warm()
	b.onHost(b.repo, "echo 2 >yarn.lock; mkdir node_modules; cp yarn.lock node_modules/.yarn-integrity")
	b.Sh(b.New(b.repo, "task"), "test yarn.lock -nt node_modules/.yarn-integrity; test yarn.lock -nt node_modules")
}
