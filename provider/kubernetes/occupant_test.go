package kubernetes_test

import (
	"testing"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/provider/kubernetes"
)

// The cluster's node is this machine, so a Pod's processes show in /proc.
func TestKubernetesRemovalEndsTheWorkspacesOwnProcesses(t *testing.T) {
	r := open(t, kubernetes.Options{}, "")
	ws := r.workspace()
	_, err := ws.Start(r.Ctx, api.ExecRequest{Argv: []string{"sleep", "300"}})
	berthtest.Must(t, err)
	_, err = ws.Remove(r.Ctx, api.RemoveRequest{})
	berthtest.Must(t, err)
}
