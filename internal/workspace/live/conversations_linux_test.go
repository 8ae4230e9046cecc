package live_test

import (
	"testing"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/dev/berthtest"
)

const talking = `mkdir -p ~/.claude/projects/p
echo "$0" >>~/.claude/projects/p/t; echo token >~/.claude/.credentials.json`

func TestConversationsOutlastASandboxAndLoginsDoNot(t *testing.T) {
	r := openRemote(t, true, "")
	ws := r.New(r.repo, "task")
	agent := api.RunRequest{ExecRequest: api.ExecRequest{Argv: []string{"sh", "-c", talking, "one"}}}
	_, err := ws.Run(r.Ctx, agent, api.Streams{})
	berthtest.Must(t, err)
	r.collect()
	r.lose(ws)
	r.expect(ws, "cat ~/.claude/projects/p/t; ls -A ~/.claude", "one\nprojects")

	r.Sh(ws, "echo two >>~/.claude/projects/p/t")
	berthtest.Must(t, ws.Stop(r.Ctx))
	r.Sh(ws, "echo three >>~/.claude/projects/p/t; echo token >~/.claude/.credentials.json")
	_, err = ws.Remove(r.Ctx, api.RemoveRequest{})
	berthtest.Must(t, err)
	r.collect()
	err = ws.Revive(r.Ctx)
	berthtest.Must(t, err)
	r.expect(ws, "cat ~/.claude/projects/p/t; ls -A ~/.claude", "one\ntwo\nthree\nprojects")
}
