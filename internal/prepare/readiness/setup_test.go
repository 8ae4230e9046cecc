package readiness_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
)

// install makes an output that tells each run from every other.
const install = `
[[setup]]
run = "sh install"
inputs = ["lock"]
outputs = ["out", "packages/*/node_modules"]
`

const installer = `mkdir -p out; od -An -N8 -tx8 /dev/urandom > out/run; pwd > out/where; ln -sf "$PWD/lock" out/link`

func TestSetUpComesFromTheCacheUntilItsInputsChange(t *testing.T) {
	w := start(t, install, "install", installer)
	a, b := w.makeReady("a"), w.makeReady("b")
	equal(t, "first", outline(w.proof(a)), "ready: setup=0")
	equal(t, "second", outline(w.proof(b)), "ready: setup=0*")
	equal(t, "outputs", w.Sh(b, "cat out/run"), w.Sh(a, "cat out/run"))
	equal(t, "embedded paths", w.Sh(b, "cat out/where; readlink out/link"), b.Path()+"\n"+b.Path()+"/lock")

	saved, err := b.Checkpoint(w.Ctx, api.CheckpointRequest{})
	berthtest.Must(t, err)
	equal(t, "skipped", fmt.Sprint(saved.Skipped), "[{out rebuildable}]")

	w.Sh(a, "echo tampered > out/run")
	equal(t, "unchanged inputs", outline(w.ready(a, api.ReadyRequest{})), "ready: setup=0*")
	equal(t, "fresh", outline(w.ready(a, api.ReadyRequest{Fresh: true})), "ready: setup=0")
	w.Sh(a, "rm -r out")
	w.ready(a, api.ReadyRequest{})
	equal(t, "lost outputs come back as they were cached", w.Sh(a, "cat out/run"), w.Sh(b, "cat out/run"))

	gittest.Commit(t, w.repo, "upgrade", map[string]string{"lock": "2\n"})
	equal(t, "other inputs", outline(w.proof(w.makeReady("c"))), "ready: setup=0")
}

func TestSetUpIsNotSharedAcrossToolchains(t *testing.T) {
	w := start(t, install, "install", installer)
	bin := filepath.Join(gittest.Dir(t), "bin")
	berthtest.Must(t, os.Mkdir(bin, 0o755))
	w.setEnv("PATH=" + bin + ":" + os.Getenv("PATH"))
	for i, c := range []struct{ version, want string }{{"v20", "setup=0"}, {"v22", "setup=0"}, {"v20", "setup=0*"}} {
		berthtest.Must(t, os.WriteFile(filepath.Join(bin, "node"), []byte("#!/bin/sh\necho "+c.version), 0o755))
		equal(t, "with node "+c.version, outline(w.proof(w.makeReady(fmt.Sprint("w", i)))), "ready: "+c.want)
	}
}

func TestToolchainIsAskedAfterTheStepsBefore(t *testing.T) {
	for name, inputs := range map[string]string{"with inputs": "inputs = ['lock']", "without": ""} {
		t.Run(name, func(t *testing.T) {
			w := start(t, "[[setup]]\nrun = 'cp node-version ~/chosen'\n"+inputs+install, "install", installer,
				"node-version", "v20")
			bin := filepath.Join(gittest.Dir(t), "bin")
			berthtest.Must(t, os.Mkdir(bin, 0o755))
			berthtest.Must(t, os.WriteFile(filepath.Join(bin, "node"), []byte("#!/bin/sh\ncat ~/chosen"), 0o755))
			w.setEnv("PATH=" + bin + ":" + os.Getenv("PATH"))
			w.makeReady("a")
			equal(t, "the same version", outline(w.proof(w.makeReady("b"))), "ready: setup=0 setup=0*")
			gittest.Commit(t, w.repo, "upgrade", map[string]string{"node-version": "v22"})
			equal(t, "another", outline(w.proof(w.makeReady("c"))), "ready: setup=0 setup=0")
		})
	}
}

func TestAskingForTheToolchainStartsNoHelper(t *testing.T) {
	w := start(t, "[[setup]]\nrun = 'true'\ninputs = ['go.sum']", "go.sum", "")
	// Go takes this token just before it starts its telemetry helper.
	equal(t, "tokens",
		w.Sh(w.makeReady("a"), `find "$HOME" -name telemetry | grep -q .; find "$HOME" -name upload.token`), "")
}

func TestOnlyAnUntouchedTreeFillsTheCache(t *testing.T) {
	w := start(t, install, "install", installer)
	agent := w.makeReady("agent")
	w.Sh(agent, "echo 2 > lock; echo 'mkdir -p out; echo poison > out/run' > install; git commit -qam mine")
	equal(t, "again in the agent's tree", outline(w.ready(agent, api.ReadyRequest{})), "ready: setup=0")
	w.Sh(agent, "rm -r out")
	w.fork(agent, "fork")
	w.New(agent.Path(), "nested")
	_, err := w.Create(w.Ctx, api.CreateRequest{Dir: w.repo, Name: "from", From: "berth/agent"})
	berthtest.Must(t, err)
	w.revive(agent)

	gittest.Commit(t, w.repo, "upgrade", map[string]string{"lock": "2\n"})
	clean := w.makeReady("clean")
	equal(t, "steps", outline(w.proof(clean)), "ready: setup=0")
	equal(t, "poisoned", strings.Contains(w.Sh(clean, "cat out/run"), "poison"), false)
}

func TestConcurrentWorkspacesBuildAnEntryOnce(t *testing.T) {
	w := start(t, install, "install", "sleep 0.3; "+installer)
	var group errgroup.Group
	runs := make([]string, 4)
	for i := range runs {
		group.Go(func() error {
			ws, err := w.Create(w.Ctx, api.CreateRequest{Dir: w.repo, Name: fmt.Sprint("w", i)})
			if err != nil {
				return err
			}
			run, err := os.ReadFile(filepath.Join(ws.Path(), "out/run"))
			runs[i] = string(run)
			return err
		})
	}
	berthtest.Must(t, group.Wait())
	for _, run := range runs {
		equal(t, "output", run, runs[0])
	}
}

func TestWhatMustNotBeCachedRunsEveryTime(t *testing.T) {
	for name, c := range map[string]struct{ config, contract, script, note string }{
		"no budget": {config: "[setup]\ncache_budget = 0", script: installer},
		"over the budget": {
			config: "[setup]\ncache_budget = '1KiB'", script: installer + "; head -c 9999 /dev/urandom > out/big",
			note: "cache_budget",
		},
		"a secret in it": {
			contract: "secrets = ['TOKEN']", script: installer + "; echo $TOKEN > out/token", note: "value of a secret",
		},
		"no output at all": {script: "true", note: "did not make"},
	} {
		t.Run(name, func(t *testing.T) {
			w := startWith(t, c.config, c.contract+install, "install", c.script)
			w.setEnv("TOKEN=hunter2hunter2")
			w.trustAll()
			w.makeReady("a")
			equal(t, "second", outline(w.proof(w.makeReady("b"))), "ready: setup=0")
			contains(t, w.told(api.ProgressNote), c.note)
		})
	}
}

func TestCacheNeverReplacesTrackedFiles(t *testing.T) {
	w := start(t, install, "install", installer, ".gitignore", "out/*\n!out/README\n", "out/README", "old\n")
	w.makeReady("a")
	gittest.Commit(t, w.repo, "reword", map[string]string{"out/README": "new\n"})
	equal(t, "status", w.Sh(w.makeReady("b"), "git status --short"), "")
}

func TestDamagedEntryOnlyCostsTime(t *testing.T) {
	w := start(t, install, "install", installer)
	w.makeReady("a")
	entries, _ := filepath.Glob(filepath.Join(w.Home, "setup", "*.zst"))
	equal(t, "entries", len(entries), 1)
	berthtest.Must(t, os.Truncate(entries[0], 150))
	equal(t, "steps", outline(w.proof(w.makeReady("b"))), "ready: setup=0")
	w.makeReady("c") // the damage is found part of the way, so the next one builds the entry
	equal(t, "once it is built again", outline(w.proof(w.makeReady("d"))), "ready: setup=0*")
}
