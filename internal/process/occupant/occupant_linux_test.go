package occupant

import (
	"bufio"
	"os/exec"
	"testing"

	"github.com/berth/berth/internal/dev/gittest"
)

func TestWhatAnyKindOfGuestStartedIsNoOutsider(t *testing.T) {
	const script, inContainer = `cd "$TREE" && sh -c 'echo ready; read line'; exit`, "/.berth/berth-container-guest"
	for name, c := range map[string]struct {
		argv      []string
		outsiders int
	}{
		"a local guest":         {[]string{"berth-guest", "-c", script}, 0},
		"a container's":         {[]string{inContainer, "-c", script}, 0},
		"one behind its loader": {[]string{"/.berth/loader", "-c", script, inContainer}, 0},
		"the user's shell":      {[]string{"sh", "-c", script, "berth-guest"}, 2},
	} {
		tree := gittest.Dir(t)
		cmd := &exec.Cmd{Path: "/bin/sh", Args: c.argv, Env: []string{"TREE=" + tree, "PATH=/usr/bin:/bin"}}
		input, _ := cmd.StdinPipe()
		output, _ := cmd.StdoutPipe()
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		if _, err := bufio.NewReader(output).ReadString('\n'); err != nil {
			t.Errorf("%s did not start: %v", name, err)
		}
		if found := Of(tree); len(found) != c.outsiders {
			t.Errorf("%s: found %v", name, found)
		}
		_ = input.Close()
		_ = cmd.Wait()
	}
}
