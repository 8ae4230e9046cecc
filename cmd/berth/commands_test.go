package main

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/dev/need"
)

func scriptCommands() map[string]func(*testscript.TestScript, bool, []string) {
	return map[string]func(*testscript.TestScript, bool, []string){
		"repo":       cmdRepo,
		"exits":      cmdExits,
		"json":       cmdJSON,
		"capture":    cmdCapture,
		"write":      cmdWrite,
		"eventually": cmdEventually,
		"need":       cmdNeed,
		"githost":    cmdGitHost,
		"secrethost": cmdSecretHost,
		"holds":      cmdHolds,
		"disk":       cmdDisk,
		"vendor":     cmdVendor,
		"expand":     cmdExpand,
	}
}

func testOf(ts *testscript.TestScript) testing.TB { return ts.Value(testKey{}).(testing.TB) }

func usage(ts *testscript.TestScript, ok bool, form string) {
	if !ok {
		ts.Fatalf("usage: %s", form)
	}
}

// repo DIR commits the files in DIR, or a README if it has none, to a new
// repository on main, and changes to it.
func cmdRepo(ts *testscript.TestScript, neg bool, args []string) {
	usage(ts, !neg && len(args) == 1, "repo DIR")
	t, dir := testOf(ts), ts.MkAbs(args[0])
	if files, _ := os.ReadDir(dir); len(files) == 0 {
		gittest.Write(t, dir, map[string]string{"README": "hello\n"})
	}
	gittest.Git(t, dir, "init", "-q", "-b", "main")
	gittest.Commit(t, dir, "Start", nil)
	ts.Check(ts.Chdir(dir))
}

// exits CODE PROGRAM ARG... runs a program that must end with that code.
func cmdExits(ts *testscript.TestScript, neg bool, args []string) {
	usage(ts, !neg && len(args) >= 2, "exits CODE PROGRAM ARG...")
	code := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, want %s", code, args[0])
	}
}

// json PATH [REGEXP] checks that stdout is exactly one JSON object, and that it
// has a value at PATH which the expression matches whole. A path is like
// repos.0.branch; a last step of len is a list's length.
func cmdJSON(ts *testscript.TestScript, neg bool, args []string) {
	usage(ts, len(args) == 1 || len(args) == 2, "json PATH [REGEXP]")
	value, ok := jsonValue(ts, args[0])
	if ok && len(args) == 2 {
		pattern, err := regexp.Compile(`^(?s:` + args[1] + `)$`)
		ts.Check(err)
		ok = pattern.MatchString(value)
	}
	if ok == neg {
		ts.Fatalf("%s is %q", args[0], value)
	}
}

// capture VAR [PATH] sets a variable to stdout without its last newline, or to
// the JSON value at PATH in it.
func cmdCapture(ts *testscript.TestScript, neg bool, args []string) {
	usage(ts, !neg && (len(args) == 1 || len(args) == 2), "capture VAR [PATH]")
	value, ok := strings.TrimSuffix(ts.ReadFile("stdout"), "\n"), true
	if len(args) == 2 {
		value, ok = jsonValue(ts, args[1])
	}
	if !ok {
		ts.Fatalf("there is no %s", args[1])
	}
	ts.Setenv(args[0], value)
}

func jsonValue(ts *testscript.TestScript, path string) (string, bool) {
	value := json.RawMessage(ts.ReadFile("stdout"))
	if err := json.Unmarshal(value, new(map[string]json.RawMessage)); err != nil {
		ts.Fatalf("stdout is not one JSON object: %v", err)
	}
	for step := range strings.SplitSeq(path, ".") {
		var object map[string]json.RawMessage
		var list []json.RawMessage
		index, err := strconv.Atoi(step)
		switch isList := json.Unmarshal(value, &list) == nil && list != nil; {
		case isList && step == "len":
			return strconv.Itoa(len(list)), true
		case isList && err == nil && index >= 0 && index < len(list):
			value = list[index]
		case json.Unmarshal(value, &object) == nil && object[step] != nil:
			value = object[step]
		default:
			return "", false
		}
	}
	text := string(value)
	_ = json.Unmarshal(value, &text) // anything but a string stays as JSON
	return text, true
}

// write FILE LINE... writes a file, with its directories.
func cmdWrite(ts *testscript.TestScript, neg bool, args []string) {
	usage(ts, !neg && len(args) >= 2, "write FILE LINE...")
	dir, name := filepath.Split(ts.MkAbs(args[0]))
	gittest.Write(testOf(ts), dir, map[string]string{name: strings.Join(args[1:], "\n") + "\n"})
}

// eventually REGEXP PROGRAM ARG... repeats a program until its stdout matches.
func cmdEventually(ts *testscript.TestScript, neg bool, args []string) {
	usage(ts, !neg && len(args) >= 2, "eventually REGEXP PROGRAM ARG...")
	pattern, err := regexp.Compile(`(?m)` + args[0])
	ts.Check(err)
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		if ts.Exec(args[1], args[2:]...) == nil && pattern.MatchString(ts.ReadFile("stdout")) {
			return
		}
	}
	ts.Fatalf("stdout never matched")
}

// need WHAT... ends a script that lacks something, the way package need does.
// WHAT is a program, root, or a variable such as BERTH_TEST_LONG, which is then
// passed in.
func cmdNeed(ts *testscript.TestScript, neg bool, args []string) {
	usage(ts, !neg && len(args) > 0, "need PROGRAM|root|BERTH_VARIABLE...")
	for _, what := range args {
		switch t := testOf(ts); {
		case what == "root":
			need.Root(t)
		case strings.HasPrefix(what, "BERTH_"):
			ts.Setenv(what, need.Env(t, what))
		default:
			need.Program(t, what)
		}
	}
}
