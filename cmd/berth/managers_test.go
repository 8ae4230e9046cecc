package main

import (
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/berth/berth/internal/dev/need"
	"github.com/berth/berth/internal/dev/registrytest"
)

// TestPackageManagers runs testdata/managers/*.txtar, in which real package managers work in
// workspaces with default paths and settings. .ci/managers.sh installs them, and runs it
// as an ordinary user with no network but loopback. That has two more addresses, which a
// sandbox can reach only through its proxy.
//
// In a script's files, @HOST@ and @FILES@ stand for those addresses, @REGISTRY@ and
// @LOCAL@ for the registry's URL at the first and at 127.0.0.1, @AUTHORITY@ for its host
// and port, and @TOKEN@ for its login.
func TestPackageManagers(t *testing.T) {
	tools := need.Env(t, "BERTH_TEST_MANAGERS")
	const host, files = "203.0.113.7", "203.0.113.8"
	listener, err := net.Listen("tcp", ":0")
	if err != nil {
		t.Fatal(err)
	}
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	at := func(address string) string { return "http://" + address + ":" + port }
	mux := http.NewServeMux()
	mux.Handle("/", registrytest.New(at(host), at(files), "/usr/share/maven-repo"))
	mux.Handle("127.0.0.1/", registrytest.New(at("127.0.0.1"), at(files), ""))
	server := &http.Server{Handler: mux}
	go func() { _ = server.Serve(listener) }() // it ends when it is closed
	t.Cleanup(func() { _ = server.Close() })

	places := strings.NewReplacer("@HOST@", host, "@FILES@", files, "@REGISTRY@", at(host), "@LOCAL@", at("127.0.0.1"),
		"@AUTHORITY@", host+":"+port, "@TOKEN@", registrytest.Token)
	commands := scriptCommands()
	commands["lock"], commands["journey"] = cmdLock, cmdJourney
	// use TOOL... puts those that .ci/managers.sh has installed on PATH.
	commands["use"] = func(ts *testscript.TestScript, _ bool, names []string) {
		for _, name := range names {
			ts.Setenv("PATH", filepath.Join(tools, name, "bin")+":"+ts.Getenv("PATH"))
		}
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata/managers", Cmds: commands,
		Setup: func(env *testscript.Env) error {
			if err := setUpScript(env); err != nil {
				return err
			}
			env.Setenv("BERTH_HOME", "")
			env.Setenv("AUTHORITY", host+":"+port)
			env.Setenv("TOKEN", registrytest.Token)
			env.Setenv("FILES", files+":"+port)
			return fillIn(env.WorkDir, places)
		},
	})
}

func fillIn(dir string, places *strings.Replacer) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		return os.WriteFile(path, []byte(places.Replace(string(text))), 0o644)
	})
}

// lock COMMAND installs in the checkout $WORK/app as its user would, and commits the
// lock file.
func cmdLock(ts *testscript.TestScript, neg bool, args []string) {
	usage(ts, !neg && len(args) == 1, "lock COMMAND")
	ts.Check(ts.Chdir(ts.Getenv("WORK") + "/app"))
	ts.Check(ts.Exec("sh", "-ec", args[0]))
	cmdRepo(ts, false, []string{"."})
	ts.Defer(func() { _ = ts.Exec("berth", "daemon", "stop") }) // there may be none
}

// journey TEST ADD takes a checkout with nothing installed through new, its inferred
// test, adding a dependency, fork and the test again. TEST is the file that uses the
// package "one", and ADD the command that adds the package "two".
func cmdJourney(ts *testscript.TestScript, neg bool, args []string) {
	usage(ts, !neg && len(args) == 2, "journey TEST ADD")
	berth := func(code string, args ...string) {
		ts.Logf("berth %s", strings.Join(args, " "))
		cmdExits(ts, false, append([]string{code, "berth"}, args...))
	}
	clean := func() {
		if changes := ts.ReadFile("stdout"); changes != "" {
			ts.Fatalf("these count as work:\n%s", changes)
		}
	}
	ts.Check(ts.Exec("git", "clean", "-qfdX"))
	berth("0", "trust", "--infer", "--yes")
	berth("0", "new", "first")
	berth("0", "validate", "first")
	berth("0", "exec", "first", "--", "git", "status", "--porcelain")
	clean()
	// That the test now fails shows that it runs, and needs what is about to be added.
	// The file grows by a line, since Python tells changes by size and whole seconds.
	berth("0", "exec", "first", "--", "sed", "-i", `s/\bone\b/two/g; $G`, args[0])
	berth("1", "validate", "first")
	berth("0", "exec", "first", "--", "sh", "-ec", args[1])
	berth("0", "fork", "first", "second")
	berth("0", "validate", "second")
	berth("1", "exec", "second", "--", "sh",
		"-c", `{ env; find ~ -maxdepth 3 -type f -exec cat {} +; } | grep -qa "$0"`,
		registrytest.Token)
	ts.Check(ts.Exec("git", "status", "--porcelain", "--ignored"))
	clean()
}
