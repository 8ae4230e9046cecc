package delegate_test

import (
	"testing"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
)

func TestAChildWorksInAForkWhoseWorkTheParentCanSeeAndTake(t *testing.T) {
	t.Parallel()
	p := newParent(t, "")
	p.rig.Sh(p.ws, "echo draft > draft; echo old > old")
	started := p.ok("StartAgent", start("helper",
		bash(`cat draft; sed -i s/9/nine/ a.txt; git commit -qam Nine; mv old new; printf '\0\1' > bin; chmod +x bin`)),
		"isolation: fork\n", "state: idle", "delivery: accepted", "end: completed", "It said:\ndraft")
	p.holds(files{"new": "-", "old": "old\n"})
	p.ok("DiffAgent", kid(), "+nine", "bin", "!draft")

	p.rig.Sh(p.ws, "sed -i s/1/one/ a.txt")
	p.ok("TakeAgentWork", kid(), "a.txt")
	p.holds(files{"a.txt": "one\n2\n3\n4\n5\n6\n7\n8\nnine\n", "new": "old\n", "old": "-", "bin": "\x00\x01"})
	p.rig.Sh(p.ws, `test -x bin; git diff --cached --quiet; test "$(git rev-list --count HEAD)" = 1`)
	p.ok("TakeAgentWork", kid(), "already")

	// Only what is new is offered, and taking it is one step.
	p.ok("MessageAgent", tell(bash("echo more > more")))
	p.ok("DiffAgent", kid(), "+more", "!nine")
	p.ok("TakeAgentWork", kid())
	p.holds(files{"more": "more\n"})
	_, err := p.ws.Undo(p.rig.Ctx)
	berthtest.Must(t, err)
	p.holds(files{"more": "-", "new": "old\n"})

	fork := p.fork(started)
	p.ok("StopAgent", kid(), "state: unavailable")
	if state := p.rig.Info(fork).State; state != api.Closed {
		t.Errorf("a fork whose work has all been taken is %s", state)
	}
}

func TestAChildStartsWithItsParentsBuildResults(t *testing.T) {
	t.Parallel()
	p := newParent(t, "")
	p.rig.Sh(p.ws, `echo target > .gitignore; mkdir target; echo built > target/app
		echo "Signature: 8a477f597d28d172789f06886806bc55" > target/CACHEDIR.TAG`)
	p.ok("StartAgent", start("helper", bash(`test a.txt -nt target/app || cat target/app`)), "It said:\nbuilt")
}

func TestConflictingWorkIsTakenOnlyWithMarkers(t *testing.T) {
	t.Parallel()
	p := newParent(t, "")
	// A model must not have the user's merge driver run on the host. This one would hide the conflict.
	gittest.Git(t, p.repo, "config", "merge.theirs.driver", "cp %B %A")
	gittest.Write(t, p.repo, files{".git/info/attributes": "a.txt merge=theirs\n"})
	fork := p.fork(p.ok("StartAgent", start("helper", bash("sed -i s/5/theirs/ a.txt; echo x > other"))))
	p.ok("StopAgent", kid(), "It has ended")
	if state := p.rig.Info(fork).State; state != api.Stopped {
		t.Errorf("a fork with work of its own is %s", state)
	}
	p.rig.Sh(p.ws, "sed -i s/5/ours/ a.txt")
	p.fails(fault.MergeConflict, "TakeAgentWork", kid(), "a.txt", "conflict_markers")
	p.holds(files{"other": "-"})
	p.ok("TakeAgentWork", kid("conflict_markers", true), "Conflicts for you to resolve")
	p.has(p.rig.Sh(p.ws, "cat a.txt other"), "<<<<<<<", "ours", "theirs", "x")
	p.ok("DiffAgent", kid(), "!theirs")
}

func TestWorkThatBreaksAPassingParentIsNotTaken(t *testing.T) {
	t.Parallel()
	p := newParent(t, "")
	gittest.Write(t, p.repo, files{"berth.toml": `validate = ["test ! -e x -o ! -e y", "test ! -e unfinished"]`})
	_, err := p.ws.Ready(p.rig.Ctx, api.ReadyRequest{Reload: true})
	berthtest.Must(t, err)
	p.ok("StartAgent", start("helper", bash("echo y > y")))
	p.rig.Sh(p.ws, "touch x")
	p.fails(fault.NotReady, "TakeAgentWork", kid(), "skip_validation")
	p.holds(files{"y": "-"})

	p.rig.Sh(p.ws, "touch unfinished")
	p.ok("TakeAgentWork", kid())
	p.holds(files{"y": "y\n"})

	p.rig.Sh(p.ws, "rm x unfinished")
	p.ok("MessageAgent", tell(bash("touch x")))
	p.ok("TakeAgentWork", kid("skip_validation", true))
	p.ok("MessageAgent", tell(bash("echo '<<<<<<< ours' > z")))
	p.fails(fault.MergeConflict, "TakeAgentWork", kid(), "markers")
}

func TestAChildCanShareTheWorkspaceOrOnlyReadIt(t *testing.T) {
	t.Parallel()
	p := newParent(t, "")
	p.ok("StartAgent", start("helper", bash("echo shared > note"), "isolation", "shared"), "!workspace:")
	p.holds(files{"note": "shared\n"})
	p.fails(fault.Invalid, "DiffAgent", kid(), "use Diff")

	p.ok("StartAgent", start("reviewer", "tools\n"+bash("cat note; echo spoilt > note"), "name", "eyes"),
		"isolation: read_only", "shared", "Read ", "!Write", "!StartAgent")
	p.holds(files{"note": "shared\n"})
	p.fails(fault.Invalid, "StartAgent",
		start("reviewer", "say hi", "name", "hands", "isolation", "shared"), "read_only")
}

func TestWorkIsNotTakenFromAChildInTheMiddleOfIt(t *testing.T) {
	t.Parallel()
	p := newParent(t, "")
	p.ok("StartAgent", start("helper", bash("echo half > half")+"\nhold", "wait", false))
	<-p.held
	p.ok("DiffAgent", kid(), "+half")
	p.fails(fault.Busy, "TakeAgentWork", kid())
	p.holds(files{"half": "-"})
}
