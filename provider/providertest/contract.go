package providertest

import (
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/provider"
)

func contract(t *testing.T, c Config) {
	for name, test := range map[string]func(*testing.T, Config){
		"CommandsRunWithTheirOwnHomeAndTemp":          commandsRun,
		"GuaranteesThatAreClaimedHold":                guaranteesHold,
		"HibernationEndsProcessesAndKeepsFiles":       hibernation,
		"ProvisionEndsTheEarlierGuest":                takeover,
		"AnOlderFenceChangesNothing":                  fencing,
		"DestroyLeavesNothingAndCanBeRepeated":        destruction,
		"ASpecThatCannotBeMetIsRefused":               refusals,
		"SidecarsShareLocalhostOrAreUnsupported":      sidecars,
		"ASidecarThatEndsIsExplained":                 sidecarState,
		"AListedSandboxCanBeDestroyedWithoutItsFiles": orphans,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, c)
		})
	}
}

func commandsRun(t *testing.T, c Config) {
	p := newSandbox(t, c)
	g := p.start()
	if g.Level == "" {
		t.Error("the instance does not name its level")
	}
	equal(t, "the directory and home", g.sh(`: >"$HOME/a"; : >"$TMPDIR/b"; echo mine >file; echo "$PWD $HOME"`),
		p.spec.Root+" "+p.spec.Home)

	sent, back := make([]byte, 4<<20), new(bytes.Buffer)
	_, _ = rand.Read(sent)
	result := got(wire.Run(t.Context(), g.Client, wire.Command{
		Argv: []string{"sh", "-c", "cat; echo said >&2; exit 7"}, Env: g.Env,
		Stdin: bytes.NewReader(sent), Stdout: back,
	}))(t)
	if !bytes.Equal(back.Bytes(), sent) || result.ExitCode != 7 || string(result.Stderr) != "said\n" {
		t.Errorf("cat gave %d of %d bytes, exit code %d and %q", back.Len(), len(sent), result.ExitCode, result.Stderr)
	}

	info, err := os.Stat(filepath.Join(p.spec.Root, "file"))
	equal(t, "whether the host has the file", err == nil, p.Capabilities().SharedFiles)
	if err == nil {
		equal(t, "the file's owner", int(info.Sys().(*syscall.Stat_t).Uid), os.Geteuid())
	}
}

func guaranteesHold(t *testing.T, c Config) {
	p, home := newSandbox(t, c), gittest.Dir(t)
	gittest.Write(t, home, map[string]string{"diary": "top secret"})
	p.spec.HostEnv = append(p.spec.HostEnv, "HOME="+home)
	server := got(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer server.Close()
	g, neighbour := p.start(), newSandbox(t, c)
	gittest.Write(t, neighbour.spec.Root, map[string]string{"work": "top secret"})

	if g.claims(provider.HomeHidden) {
		seen, _ := g.try(`cat "$1/diary" "$2/work" || :`, home, neighbour.spec.Root)
		if strings.Contains(seen, "top secret") {
			t.Errorf("a command read the user's home or another workspace: %s", seen)
		}
	}
	if g.claims(provider.WritesConfined) {
		g.try(`echo changed >"$1/diary"`, home)
		equal(t, "a file outside the workspace", gittest.Read(t, home, "diary"), "top secret")
	}
	if g.claims(provider.OwnLocalhost) {
		_, err := g.Dial(t.Context(), "tcp", server.Addr().String())
		fails(t, "connecting to the host's port", err, fault.NotFound)
		for _, g := range []*guest{g, neighbour.start()} {
			defer got(g.Listen(t.Context(), "tcp", server.Addr().String()))(t).Close()
		}
	}
	if g.claims(provider.OwnProcesses) {
		if seen := g.sh(`cat /proc/[0-9]*/cmdline || :`); strings.Contains(seen, "-test.") {
			t.Errorf("a command sees the host's processes: %q", seen)
		}
		status := strings.Fields(g.sh(`grep -E '^(CapEff|NoNewPrivs)' /proc/self/status`))
		equal(t, "what a command may do", strings.Join(status, " "), "CapEff: 0000000000000000 NoNewPrivs: 1")
	}
}

func hibernation(t *testing.T, c Config) {
	p := newSandbox(t, c)
	g := p.start()
	g.sh(`echo kept >file; echo kept >"$HOME/file"`)
	g.tick()
	p.tearDown(provider.Hibernate)
	eventually(t, "the stream ends", g.ended)
	p.tearDown(provider.Hibernate)

	g = p.start()
	equal(t, "whether a process survived", g.ticks(), false)
	if !p.Capabilities().Ephemeral {
		equal(t, "what the files hold", g.sh(`cat file "$HOME/file"`), "kept\nkept")
	}
}

func takeover(t *testing.T, c Config) {
	p := newSandbox(t, c)
	old := p.start()
	old.tick()
	p.tearDown(provider.Keep)
	equal(t, "whether the process of a sandbox that is kept runs",
		old.sh("rm alive; until test -e alive; do sleep 0.05; done; echo yes"), "yes")

	p.spec.Fence++
	g := p.start()
	eventually(t, "the earlier stream ends", old.ended)
	equal(t, "whether the earlier guest's process survived", g.ticks(), false)

	// An owner that dies only closes its stream.
	g.tick()
	must(t, g.Close())
	equal(t, "whether a process survived its owner", p.start().ticks(), false)
}

func fencing(t *testing.T, c Config) {
	p := newSandbox(t, c)
	g := p.start()
	g.sh("echo kept >file")
	stale := p.spec
	stale.Fence--
	_, err := p.Provision(t.Context(), stale)
	fails(t, "Provision under an older fence", err, fault.Fenced)
	for _, mode := range []provider.Mode{provider.Hibernate, provider.Destroy} {
		fails(t, string(mode)+" under an older fence", p.Teardown(t.Context(), stale.Place, mode), fault.Fenced)
	}
	equal(t, "the file", g.sh("cat file"), "kept")
}

func destruction(t *testing.T, c Config) {
	p := newSandbox(t, c)
	for _, mode := range []provider.Mode{provider.Keep, provider.Hibernate, provider.Destroy} {
		p.tearDown(mode) // of a sandbox that was never made
	}
	g := p.start()
	g.tick()
	fails(t, "an unknown mode", p.Teardown(t.Context(), p.spec.Place, "shred"), fault.Invalid)
	p.tearDown(provider.Destroy)
	eventually(t, "the stream ends", g.ended)
	p.tearDown(provider.Destroy)

	left, _ := sandboxes(t, p.Provider, p.spec.Installation)
	equal(t, "the number of sandboxes left", len(left), 0)
	var names []string
	for _, entry := range got(os.ReadDir(p.spec.Dir))(t) {
		names = append(names, entry.Name())
	}
	equal(t, "what the workspace's directory holds", strings.Join(names, " "), "home tmp work")
}

func refusals(t *testing.T, c Config) {
	p := newSandbox(t, c)
	demanding := p.spec
	demanding.Level = "vault"
	_, err := p.Provision(t.Context(), demanding)
	if !fault.Is(err, fault.SandboxUnavailable) && !fault.Is(err, fault.Invalid) {
		t.Errorf("demanding a level that it does not have gave %v", err)
	}
	if !p.Capabilities().Visitors {
		visiting := p.spec
		visiting.Visitor = true
		_, err := p.Provision(t.Context(), visiting)
		fails(t, "asking for a visitor", err, fault.Unsupported)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if instance, err := p.Provision(ctx, p.spec); err == nil {
		_ = instance.Stream.Close()
		t.Error("a start that was cancelled went ahead")
	}
	equal(t, "the next start's answer", p.start().sh("echo fine"), "fine")
}

func sidecars(t *testing.T, c Config) {
	p := newSandbox(t, c)
	p.spec.Sidecars = []provider.Sidecar{{
		Name: "web", Image: c.BareImage, Env: []string{"GREETING=from the sidecar"},
		Command: []string{
			"sh", "-c", `trap exit TERM; echo "$GREETING" >/tmp/index.html; httpd -f -p 127.0.0.1:8080 -h /tmp & wait`,
		},
	}}
	if !p.Capabilities().Images {
		_, err := p.Provision(t.Context(), p.spec)
		fails(t, "asking for a sidecar", err, fault.Unsupported)
		return
	}
	for range 2 {
		g := p.start()
		var conn net.Conn
		eventually(t, "the sidecar listens", func() bool {
			var err error
			conn, err = g.Dial(t.Context(), "tcp", "127.0.0.1:8080")
			return err == nil
		})
		got(io.WriteString(conn, "GET / HTTP/1.0\r\n\r\n"))(t)
		if page := string(got(io.ReadAll(conn))(t)); !strings.Contains(page, "from the sidecar") {
			t.Fatalf("the sidecar answered %q", page)
		}
		p.tearDown(provider.Hibernate)
	}
}

func sidecarState(t *testing.T, c Config) {
	p := newSandbox(t, c)
	if !p.Capabilities().Images {
		t.Skip("it has no sidecars")
	}
	const script = "echo starting; nc -l -p 9000; echo no password is set >&2; exit 3"
	p.spec.Sidecars = []provider.Sidecar{{Name: "db", Image: c.BareImage, Command: []string{"sh", "-c", script}}}
	g := p.start()
	if g.Sidecar == nil {
		t.Skip("it cannot tell how its sidecars are doing")
	}
	var state provider.SidecarState
	eventually(t, "the sidecar's output is known", func() bool {
		state = got(g.Sidecar(t.Context(), "db"))(t)
		return strings.Contains(state.Output, "starting")
	})
	equal(t, "whether it has ended", state.Ended, false)
	eventually(t, "the sidecar is told to end", func() bool {
		conn, err := g.Dial(t.Context(), "tcp", "127.0.0.1:9000")
		return err == nil && conn.Close() == nil
	})
	eventually(t, "its end is known", func() bool {
		state = got(g.Sidecar(t.Context(), "db"))(t)
		return state.Ended
	})
	if state.ExitCode != 3 || !strings.Contains(state.Output, "no password is set") {
		t.Errorf("its state is %+v", state)
	}
}

func orphans(t *testing.T, c Config) {
	p, other := newSandbox(t, c), newSandbox(t, c)
	if _, known := sandboxes(t, p.Provider, p.spec.Installation); !known {
		t.Skip("its sandboxes do not outlive their records")
	}
	p.start()
	bystander := other.start()
	found, _ := sandboxes(t, p.Provider, p.spec.Installation)
	equal(t, "the number of the installation's sandboxes", len(found), 1)
	equal(t, "the sandbox", [...]string{found[0].Installation, found[0].Tenant, found[0].Workspace, found[0].Dir},
		[...]string{p.spec.Installation, p.spec.Tenant, p.spec.Workspace, ""})

	must(t, p.Teardown(t.Context(), found[0], provider.Destroy))
	found, _ = sandboxes(t, p.Provider, p.spec.Installation)
	equal(t, "the number of sandboxes left", len(found), 0)
	equal(t, "another installation's answer", bystander.sh("echo fine"), "fine")
}
