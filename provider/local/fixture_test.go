package local_test

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/dev/need"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/provider/local"
)

// machine is a made-up user, with a home and a workspace in its state directory.
type machine struct {
	t        *testing.T
	provider provider.Provider
	home     string
	spec     provider.Spec
}

func newMachine(t *testing.T, level string) *machine {
	home := filepath.Join(gittest.Dir(t), "home")
	state := filepath.Join(home, "state")
	dir := filepath.Join(state, "ws")
	m := &machine{t: t, provider: local.New(local.Options{}), home: home, spec: provider.Spec{
		Place: provider.Place{Workspace: "ws", Fence: 1, Dir: dir},
		Root:  dir + "/work", Home: dir + "/home", Temp: dir + "/tmp",
		Hide: []string{state}, Level: level,
		HostEnv: []string{"HOME=" + home, "PATH=" + os.Getenv("PATH")},
	}}
	for _, dir := range []string{m.spec.Root, m.spec.Home, m.spec.Temp} {
		must(t, os.MkdirAll(dir, 0o700))
	}
	t.Cleanup(func() {
		m.spec.Fence = 1 << 40
		must(t, m.provider.Teardown(context.Background(), m.spec.Place, provider.Destroy))
	})
	return m
}

// eachLevel runs a test at every level of this system that confines.
func eachLevel(t *testing.T, test func(*testing.T, *machine)) {
	t.Parallel()
	levels := []string{"namespaces", "landlock"}
	if runtime.GOOS == "darwin" {
		levels = []string{"seatbelt"}
	}
	for _, level := range levels {
		t.Run(level, func(t *testing.T) {
			t.Parallel()
			test(t, newMachine(t, level))
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// program writes an executable script under the home directory.
func (m *machine) program(name, script string) {
	gittest.Write(m.t, m.home, map[string]string{name: "#!/bin/sh\n" + script + "\n"})
	must(m.t, os.Chmod(filepath.Join(m.home, name), 0o755))
}

// box is a running guest.
type box struct {
	t *testing.T
	provider.Instance
	client *wire.Client
}

func (m *machine) start() *box {
	m.t.Helper()
	instance, err := m.provider.Provision(m.t.Context(), m.spec)
	if fault.Is(err, fault.SandboxUnavailable) {
		need.Skip(m.t, "%v", err)
	}
	must(m.t, err)
	client, err := wire.NewClient(instance.Stream)
	must(m.t, err)
	m.t.Cleanup(func() { _ = client.Close() })
	return &box{t: m.t, Instance: instance, client: client}
}

// try runs a script to its end, with all that it starts.
func (b *box) try(script string, confine *wire.Confinement) (string, int) {
	b.t.Helper()
	process := b.spawn(script, confine)
	var (
		output bytes.Buffer
		exit   wire.Exit
	)
	must(b.t, process.Copy(&output, &output, func(e wire.Exit) { exit = e }))
	return strings.TrimSpace(output.String()), exit.Code
}

func (b *box) spawn(script string, confine *wire.Confinement) *wire.Process {
	b.t.Helper()
	process, err := b.client.Start(b.t.Context(),
		wire.StartRequest{Argv: []string{"sh", "-ec", script}, Env: b.Env, MergeOutput: true, Confine: confine})
	must(b.t, err)
	b.t.Cleanup(func() { _ = process.Close() })
	return process
}

// background starts a script, and returns the first thing that it prints.
func (b *box) background(script string) string {
	b.t.Helper()
	process := b.spawn(script, nil)
	r, w := io.Pipe()
	go func() { w.CloseWithError(process.Copy(w, w, func(wire.Exit) {})) }()
	first := make([]byte, 4096)
	n, err := r.Read(first)
	must(b.t, err)
	go func() { _, _ = io.Copy(io.Discard, r) }()
	return strings.TrimSpace(string(first[:n]))
}

func (b *box) run(script string) string {
	b.t.Helper()
	output, code := b.try(script, nil)
	if code != 0 {
		b.t.Fatalf("%s: exit %d\n%s", script, code, output)
	}
	return output
}

func (b *box) prints(script, want string) {
	b.t.Helper()
	if got := b.run(script); got != want {
		b.t.Errorf("%s printed %q, want %q", script, got, want)
	}
}

func (b *box) refuses(script string) {
	b.t.Helper()
	const notFound = 127
	if output, code := b.try(script, nil); code == 0 || code == notFound {
		b.t.Errorf("%s: exit %d, want a refusal\n%s", script, code, output)
	}
}

// cannotRead checks that a file which exists on the host yields nothing inside.
func (b *box) cannotRead(path string) {
	b.t.Helper()
	if info, err := os.Stat(path); err != nil || info.Size() == 0 {
		b.t.Fatalf("%s is not there to be hidden: %v", path, err)
	}
	b.prints("cat '"+path+"' 2>/dev/null | wc -c | tr -d ' '", "0")
}
