package kubernetes_test

import (
	"testing"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/provider/kubernetes"
)

func TestKubernetesStoppingWithoutAVolumeKeepsOrRebuildsEverything(t *testing.T) {
	r := open(t, kubernetes.Options{}, "[checkpoints]\nworkspace_budget = \"8MB\"\n")
	gittest.Commit(t, r.repo, "Contract", map[string]string{"berth.toml": `[[setup]]
run = "mkdir node_modules && echo built >node_modules/x"
inputs = ["berth.toml"]
outputs = ["node_modules"]
`})
	ws := r.workspace()
	r.Sh(ws,
		"mkdir -p web/node_modules; echo {} >web/package.json; echo mine >web/node_modules/x; echo history >~/notes")

	r.Sh(ws, "head -c 9000000 /dev/zero >~/huge")
	before := r.pod("{.metadata.uid}")
	berthtest.Fails(t, ws.Stop(r.Ctx), fault.Unsaved)
	r.expect("the Pod", r.pod("{.metadata.uid}"), before)

	r.Sh(ws, "rm ~/huge")
	berthtest.Must(t, ws.Stop(r.Ctx))
	r.expect("the Pod", r.pod("{.metadata.uid}"), "")
	r.expect("the files", r.Sh(ws, "cat node_modules/x web/node_modules/x ~/notes"), "built\nmine\nhistory")
}
