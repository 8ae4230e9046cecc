package main

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/berth/berth/internal/dev/need"
)

// The test runs itself again in a user namespace, where testdata/levels can set
// a limit on namespaces that binds nothing else.
func TestWithoutUserNamespaces(t *testing.T) {
	t.Parallel()
	need.Program(t, "script")
	const variable = "BERTH_TEST_NESTED"
	users, _ := os.ReadFile("/proc/self/uid_map")
	if os.Getenv(variable) != "" && strings.HasSuffix(string(users), " 1\n") {
		testscript.Run(t, testscript.Params{Dir: "testdata/levels", Setup: setUpScript, Cmds: scriptCommands()})
		return
	}
	cmd := exec.Command("/proc/self/exe", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), variable+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
	}
	output, err := cmd.CombinedOutput()
	if cmd.Process == nil {
		need.Skip(t, "needs user namespaces: %v", err)
	}
	if err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}
