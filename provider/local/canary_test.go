package local

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/dev/need"
	"github.com/berth/berth/internal/guest/sandbox"
)

func TestTheCanaryFailsClosed(t *testing.T) {
	t.Parallel()
	o := &hello{Temp: gittest.Dir(t), Forbidden: filepath.Join(gittest.Dir(t), "forbidden")}
	if err := os.WriteFile(o.Forbidden, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	under := func(read, write []string) func(*exec.Cmd) error {
		_, nodes := devices()
		return func(cmd *exec.Cmd) error {
			return sandbox.Start(cmd,
				sandbox.Policy{Read: append(systemPaths(), read...), Write: append(nodes, write...)})
		}
	}
	if err := commandCanary(o, under(nil, []string{o.Temp})); fault.Is(err, fault.SandboxUnavailable) {
		need.Skip(t, "%v", err)
	} else if err != nil {
		t.Errorf("a sound sandbox: %v", err)
	}
	for name, start := range map[string]func(*exec.Cmd) error{
		"no sandbox":           (*exec.Cmd).Start,
		"one that lets it see": under([]string{o.Forbidden}, []string{o.Temp}),
		"one that is useless":  under(nil, nil),
		"one that runs nothing": func(cmd *exec.Cmd) error {
			cmd.Args = []string{"sh", "-c", "true"}
			return cmd.Start()
		},
	} {
		if commandCanary(o, start) == nil {
			t.Errorf("%s passed", name)
		}
	}
	if canary(o) == nil {
		t.Error("an unconfined guest passed")
	}
}
