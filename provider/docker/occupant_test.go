package docker_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/berthtest"
)

func TestDockerRemovalTellsItsOwnProcessesFromOutsiders(t *testing.T) {
	r := open(t, "", "")
	ws := r.workspace("task")
	_, err := ws.Start(r.Ctx, api.ExecRequest{Argv: []string{"sleep", "300"}})
	berthtest.Must(t, err)
	outsider := exec.CommandContext(t.Context(), "tail", "-f", "/dev/null")
	outsider.Dir = r.Info(ws).Path
	berthtest.Must(t, outsider.Start())

	_, err = ws.Remove(r.Ctx, api.RemoveRequest{})
	refusal := berthtest.Fails(t, err, fault.Busy).Message
	if !strings.Contains(refusal, "tail[") || strings.Contains(refusal, "sleep[") {
		t.Errorf("the refusal is %q", refusal)
	}

	berthtest.Must(t, outsider.Process.Kill())
	_ = outsider.Wait()
	_, err = ws.Remove(r.Ctx, api.RemoveRequest{})
	berthtest.Must(t, err)
}
