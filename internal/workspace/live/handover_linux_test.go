package live_test

import (
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/dev/need"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/store"
	"github.com/berth/berth/store/sqlite"
)

// relay is a workspace that one runtime after another owns.
type relay struct {
	remoteRig
	*berth.Workspace
	t *testing.T
}

func openRelay(t *testing.T, config, contract string) *relay {
	r := &relay{remoteRig: openRemote(t, true, config), t: t}
	r.provider.handsOver = true
	if contract != "" {
		gittest.Commit(t, r.repo, "Contract", map[string]string{"berth.toml": contract})
	}
	r.Workspace = r.New(r.repo, "task")
	t.Cleanup(func() { _ = r.provider.Teardown(r.Ctx, provider.Place{Workspace: r.ID()}, provider.Destroy) })
	return r
}

func (r *relay) must(err error) {
	r.t.Helper()
	berthtest.Must(r.t, err)
}

// restart hands over, and opens a runtime that has not taken over yet.
func (r *relay) restart() {
	r.BeginHandOver()
	r.must(r.Close())
	r.Rig = berthtest.Open(r.t, berth.Options{Home: r.Home, Providers: []provider.Provider{r.provider}})
	var err error
	r.Workspace, err = r.Get(r.Ctx, r.ID())
	r.must(err)
}

func (r *relay) start(script string, req api.ExecRequest) string {
	r.t.Helper()
	req.Argv = []string{"sh", "-c", script}
	p, err := r.Start(r.Ctx, req)
	r.must(err)
	return p.Handle
}

func (r *relay) send(handle, text string) {
	r.t.Helper()
	r.must(r.Input(r.Ctx, api.InputRequest{Handle: handle}, strings.NewReader(text)))
}

// until follows a process until its output has a text or, given none, until its end.
func (r *relay) until(handle, text string) (output string, end api.Process) {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.Ctx, time.Minute)
	defer cancel()
	var all strings.Builder
	for chunk, err := range r.Follow(ctx, api.FollowRequest{Handle: handle}) {
		if all.Write(chunk.Data); err != nil || chunk.Dropped > 0 {
			r.t.Fatalf("after %.500q: %+v, %v", &all, chunk, err)
		} else if chunk.Process != nil {
			end = *chunk.Process
		}
		if text != "" && strings.Contains(all.String(), text) {
			return all.String(), end
		}
	}
	if text != "" {
		r.t.Fatalf("%s ended without %q: %q, %+v", handle, text, &all, end)
	}
	return all.String(), end
}

func (r *relay) eventually(what string, done func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatal("gave up waiting until", what)
		}
	}
}

// inside is the host's path to a file in the sandbox's home.
func (r *relay) inside(name string) string {
	return filepath.Join(r.provider.disk(r.ID()), "home", name)
}

func TestTheNextOwnerGetsEachByteOfOutputOnce(t *testing.T) {
	r := openRelay(t, "", "")
	counter := r.start(`i=0; until [ -e ~/stop ]; do echo $((i += 1)); done; echo last >&2; exit 3`, api.ExecRequest{})
	quitter := r.start(`until [ -e ~/quit ]; do sleep 0.01; done; echo alone; : >~/gone`, api.ExecRequest{})
	lingerer := r.start(`sleep 600 & echo left`, api.ExecRequest{})
	reader := r.start(`until [ -e ~/stop ]; do sleep 0.01; done; wc -c`, api.ExecRequest{Stdin: true})
	r.send(reader, strings.Repeat("x", 200_000)) // more than its pipe holds
	r.until(counter, "\n10\n")
	_, err := r.Process(r.Ctx, api.ProcessRequest{Handle: lingerer, WaitMS: 60_000})
	r.must(err)

	r.restart()
	r.must(os.WriteFile(r.inside("quit"), nil, 0o600))
	r.eventually("one has ended with no owner", func() bool { _, err := os.Stat(r.inside("gone")); return err == nil })
	r.must(r.TakeOver(r.Ctx))
	if !r.Rig.Info(r.Workspace).Live {
		t.Fatal("it was not taken over")
	}
	if output, end := r.until(quitter, ""); output != "alone\n" || end.Reason != api.EndExited {
		t.Errorf("got %q, %+v", output, end)
	}

	r.restart() // and now a reader is the first to ask
	if p, err := r.Process(r.Ctx, api.ProcessRequest{Handle: lingerer}); err != nil ||
		p.State != api.ProcessLingering || *p.ExitCode != 0 {
		t.Errorf("got %+v, %v", p, err)
	}
	r.must(r.Input(r.Ctx, api.InputRequest{Handle: reader, Close: true}, strings.NewReader("y")))
	r.Sh(r.Workspace, ": >~/stop")
	output, end := r.until(counter, "")
	lines := strings.Fields(strings.Replace(output, "last\n", "", 1))
	for i, line := range lines {
		if line != fmt.Sprint(i+1) {
			t.Fatalf("line %d is %q", i+1, line)
		}
	}
	if !strings.Contains(output, "last\n") || *end.ExitCode != 3 {
		t.Errorf("after %d lines: %+v", len(lines), end)
	}
	if output, _ := r.until(reader, ""); strings.TrimSpace(output) != "200001" {
		t.Errorf("it read %s", output)
	}
	if p, err := r.Kill(r.Ctx, api.KillRequest{Handle: lingerer}); err != nil || p.Reason != api.EndTerminated {
		t.Errorf("got %+v, %v", p, err)
	}
}

func TestServicesReservationsAndForegroundCommandsOutlastARestart(t *testing.T) {
	r := openRelay(t, "", "[[service]]\nname = 'db'\nrun = 'echo $$ >>~/starts; exec sleep 600'\n"+
		"health = 'test -s ~/starts'\n")
	r.start("sleep 600", api.ExecRequest{Reserve: api.Reservation{Write: []string{"dir"}}})
	service := r.Rig.Info(r.Workspace).Services[0].Handle

	ctx, hangUp := context.WithCancel(r.Ctx)
	defer hangUp()
	started := func(api.Process) {
		r.BeginHandOver()
		hangUp()
	}
	foreground, err := r.Exec(ctx, api.ExecRequest{Argv: []string{"sh", "-c", "read line; echo $line"}},
		api.Streams{Stdin: neverEnding(t), Started: started})
	if f := berthtest.Fails(t, err, fault.OutcomeUnknown); !strings.Contains(f.Message, foreground.Handle) {
		t.Errorf("got %q", f.Message)
	}
	r.restart()

	r.send(foreground.Handle, "still here\n")
	r.until(foreground.Handle, "still here")
	r.expect(r.Workspace, "wc -l <~/starts", "1")
	if now := r.Rig.Info(r.Workspace).Services[0]; now.Handle != service || now.State != api.ServiceRunning {
		t.Errorf("the service is %+v", now)
	}
	r.Sh(r.Workspace, "kill $(cat ~/starts); until [ $(wc -l <~/starts) = 2 ]; do sleep 0.01; done")

	waiting, giveUp := context.WithCancel(r.Ctx)
	defer giveUp()
	waiting = berth.WithProgress(waiting, func(p api.Progress) {
		if strings.Contains(p.Message, "has reserved dir") {
			giveUp()
		}
	})
	_, err = r.Exec(waiting, api.ExecRequest{Argv: []string{"true"}, Reserve: api.Reservation{Write: []string{"dir"}}},
		api.Streams{})
	if !fault.Is(err, fault.Canceled) {
		t.Errorf("a writer of the reserved path got %v", err)
	}
}

func neverEnding(t *testing.T) io.Reader {
	read, write := io.Pipe()
	t.Cleanup(func() { _ = write.Close() })
	return read
}

func TestAProcessKeepsItsProxyAndItsSecretAcrossARestart(t *testing.T) {
	need.Program(t, "curl")
	const value = "the-real-value-of-the-key"
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "authorized:", r.Header.Get("Authorization") == value)
	}))
	defer server.Close()
	host, roots := server.Listener.Addr().String(), filepath.Join(t.TempDir(), "roots.pem")
	berthtest.Must(t, os.WriteFile(roots,
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	r := openRelay(t, fmt.Sprintf("network.ca_files = [%q]\nsandbox.hosts = [%q]\nsecrets.KEY.hosts = [%[2]q]\n",
		roots, host), "")
	// It prints the value in two halves, one under each owner.
	p := r.start(`printf %s%s the-real- value; until [ -e ~/go ]; do sleep 0.01; done; echo -of-the-key; : >~/asking
		curl -sS --noproxy '' -H "Authorization: $KEY" https://`+host, api.ExecRequest{Env: []string{"KEY=" + value}})
	r.restart()
	r.must(os.WriteFile(r.inside("go"), nil, 0o600))
	r.eventually("it asks with no owner", func() bool { _, err := os.Stat(r.inside("asking")); return err == nil })
	r.must(filepath.Walk(r.Home, func(path string, _ os.FileInfo, _ error) error {
		if content, _ := os.ReadFile(path); strings.Contains(string(content), value) {
			t.Errorf("the secret is in %s", path)
		}
		return nil
	}))
	if output, _ := r.until(p, ""); output != "[redacted]\nauthorized: true\n" {
		t.Errorf("got %q", output)
	}
}

func TestAnAgentKeepsItsTerminalAndItsBridgeAcrossRestarts(t *testing.T) {
	r := openRelay(t, "", "")
	const agent = `echo ready; while read line; do
		[ $line != quit ] || exit 4; echo $line >$line
		$TMPDIR/berth-inside checkpoint </dev/null && echo saved $line; done`
	_, err := r.StartAgent(r.Ctx, api.RunRequest{ExecRequest: api.ExecRequest{Argv: []string{"sh", "-c", agent}}})
	r.must(err)
	shows := func(texts ...string) {
		r.eventually(fmt.Sprint("the screen shows ", texts), func() bool {
			screen, _ := r.AgentScreen(r.Ctx, api.AgentRequest{})
			return !slices.ContainsFunc(texts, func(text string) bool { return strings.Count(screen.Text, text) != 1 })
		})
	}
	seen := []string{"ready"}
	for _, word := range []string{"one", "two"} {
		shows(seen...)
		r.restart()
		if agent := r.Rig.Info(r.Workspace).Agent; agent.State == api.AgentExited {
			t.Errorf("between owners it is %+v", agent)
		}
		r.must(r.TakeOver(r.Ctx))
		shows(seen...)
		r.must(r.SendToAgent(r.Ctx, api.SendRequest{Text: word}))
		seen = append(seen, "saved "+word)
	}
	shows(seen...)
	r.must(r.SendToAgent(r.Ctx, api.SendRequest{Text: "quit"}))
	r.eventually("its exit is recorded", func() bool {
		agent := r.Rig.Info(r.Workspace).Agent
		return agent.ExitCode != nil && *agent.ExitCode == 4
	})
}

func TestASandboxThatIsNotTakenOverLosesOnlyItsProcesses(t *testing.T) {
	for name, upset := range map[string]func(*relay){
		"the guest has ended": func(r *relay) {
			r.must(r.provider.Teardown(r.Ctx, provider.Place{Workspace: r.ID()}, provider.Destroy))
		},
		"the next owner is of another version": func(r *relay) {
			r.rewriteRecord(func(w *record.Workspace) { w.Handover.Version = "another" })
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := openRelay(t, "", "")
			p := r.start("echo work >new; echo notes >~/notes; echo begun; sleep 600", api.ExecRequest{})
			r.until(p, "begun")
			r.restart()
			upset(r)
			if output, end := r.until(p, ""); output != "begun\n" || end.Reason != api.EndLost {
				t.Errorf("got %q, %+v", output, end)
			}
			if !r.provider.ended(r.ID()) {
				t.Error("a sandbox runs")
			}
			r.expect(r.Workspace, "cat new ~/notes", "work\nnotes")
		})
	}
}

func (r *relay) rewriteRecord(change func(*record.Workspace)) {
	s, err := sqlite.Open(r.Ctx, filepath.Join(r.Home, "berth.db"))
	r.must(err)
	defer s.Close()
	key := store.Key{Tenant: "default", ID: r.ID()}
	lease, err := s.Acquire(r.Ctx, key, store.Holder{ID: "test", TTL: time.Minute})
	r.must(err)
	stored, err := s.Get(r.Ctx, key)
	r.must(err)
	w, err := record.Decode(stored)
	r.must(err)
	change(&w)
	stored, err = w.Encode()
	r.must(err)
	_, err = s.Apply(r.Ctx, store.Batch{Owner: key, Token: lease.Token, Record: &stored})
	r.must(err)
	r.must(s.Release(r.Ctx, lease))
}

func TestAStopBetweenOwnersSavesWhatChangedMeanwhile(t *testing.T) {
	r := openRelay(t, "", "")
	r.start("until [ -e ~/go ]; do sleep 0.01; done; echo late >new; : >~/done; sleep 600", api.ExecRequest{})
	r.restart()
	r.must(os.WriteFile(r.inside("go"), nil, 0o600))
	r.eventually("it has written", func() bool { _, err := os.Stat(r.inside("done")); return err == nil })
	r.must(r.Stop(r.Ctx))
	r.expect(r.Workspace, "cat new", "late")

	r.restart()
	if !r.provider.ended(r.ID()) {
		t.Error("a sandbox with no process was left running")
	}
}
