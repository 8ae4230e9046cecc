package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/dev/kubetest"
	"github.com/berth/berth/internal/state/statedir"
)

// fleet is replicas of berth serve with one PostgreSQL, one state directory and
// a workspace in a Pod.
type fleet struct {
	*testing.T
	cluster                  *kubetest.Cluster
	home, repo, token, store string
	database                 string

	mu sync.Mutex
	// acknowledged has the writes that a caller was told had been made.
	acknowledged []string
	attempts     int
}

type replica struct {
	*client.Workspace
	client  *client.Client
	process *os.Process
}

func newFleet(t *testing.T) *fleet {
	t.Parallel()
	f := &fleet{
		T: t, cluster: kubetest.New(t), home: gittest.Dir(t), database: "/tmp/berth-postgres-" + statedir.NewID(),
	}
	// The test crashes its database, so it has a server of its own.
	t.Cleanup(func() { f.postgres("down") })
	f.store = f.postgres("up")
	return f
}

// configure prepares for replicas that are processes of this machine.
func (f *fleet) configure(settings ...string) {
	gittest.Write(f, f.home, map[string]string{"config.toml": fmt.Sprintf(
		"provider = 'kubernetes'\ncontainer.image = %q\nkubernetes.kubeconfig = %q\ndaemon.lease_ttl = '15s'\n",
		f.cluster.Image, f.cluster.Kubeconfig) + strings.Join(settings, "")})
	f.repo = gittest.New(f, map[string]string{"README": "hello\n"})
	gittest.Git(f, f.repo, "config", "user.name", "Test")
	gittest.Git(f, f.repo, "config", "user.email", "test@example.com")
	f.output(f.berth("repo", "add", "shop", f.repo))
	f.token = f.output(f.berth("token", "create", "ops", "--role", "operator"))
}

func (f *fleet) output(cmd *exec.Cmd) string {
	f.Helper()
	cmd.Stderr = f.Output()
	out, err := cmd.Output()
	berthtest.Must(f, err)
	return strings.TrimSpace(string(out))
}

func (f *fleet) postgres(action string) string {
	script := exec.Command("../../.ci/postgres.sh", action)
	script.Env = append(os.Environ(), "BERTH_POSTGRES_DIR="+f.database)
	return f.output(script)
}

func (f *fleet) berth(args ...string) *exec.Cmd {
	cmd := exec.Command("berth", args...)
	cmd.Env = append(gittest.Env(), "BERTH_HOME="+f.home, "BERTH_STORE="+f.store)
	return cmd
}

func (f *fleet) start() replica {
	server := f.berth("serve", "--listen", "127.0.0.1:0")
	var log strings.Builder
	server.Stderr = &log
	stdout, err := server.StdoutPipe()
	berthtest.Must(f, err)
	berthtest.Must(f, server.Start())
	f.Cleanup(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
		if f.Failed() {
			f.Logf("the end of a replica's log:\n%s", log.String()[max(0, log.Len()-1500):])
		}
	})
	url, err := bufio.NewReader(stdout).ReadString('\n')
	berthtest.Must(f, err)
	c, err := client.New(client.Options{Server: url, Token: f.token})
	berthtest.Must(f, err)
	return replica{c.Named("shop", "task"), c, server.Process}
}

func (r replica) try(ctx context.Context, script string) (string, error) {
	var out strings.Builder
	p, err := r.Exec(ctx, api.ExecRequest{Argv: []string{"sh", "-ec", script}, Combined: true},
		api.Streams{Stdout: &out})
	if err == nil && (p.ExitCode == nil || *p.ExitCode != 0) {
		err = fmt.Errorf("%s failed: %s", script, &out)
	}
	return strings.TrimSpace(out.String()), err
}

func (f *fleet) eventually(what string, try func() error) {
	f.Helper()
	for deadline := time.Now().Add(3 * time.Minute); ; time.Sleep(100 * time.Millisecond) {
		if err := try(); err == nil {
			return
		} else if time.Now().After(deadline) {
			f.Fatalf("gave up waiting until %s: %v", what, err)
		}
	}
}

// sh is for scripts that are safe to repeat.
func (f *fleet) sh(r replica, script string) (out string) {
	f.Helper()
	f.eventually(script, func() (err error) { out, err = r.try(f.Context(), script); return err })
	return out
}

// writeDuring keeps writing, and now and then committing, through a replica:
// from before an upset until some writes have been acknowledged after it.
func (f *fleet) writeDuring(through replica, upset func()) {
	f.Helper()
	ctx, stop := context.WithCancel(f.Context())
	var writer sync.WaitGroup
	defer writer.Wait()
	defer stop()
	var last error
	writer.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
			f.attempts++
			name := "w" + strconv.Itoa(f.attempts)
			script := "echo " + name + " >" + name
			if f.attempts%3 == 0 {
				script += "; git add " + name + "; git commit -qm " + name
			}
			// Not the writer's own context: a call is left to end by itself.
			_, err := through.try(f.Context(), script)
			f.mu.Lock()
			last = err
			if err == nil {
				f.acknowledged = append(f.acknowledged, name)
			}
			f.mu.Unlock()
		}
	})
	progress := func() {
		want := -1
		f.eventually("writes are acknowledged", func() error {
			f.mu.Lock()
			defer f.mu.Unlock()
			if want < 0 {
				want = len(f.acknowledged) + 7
			}
			if len(f.acknowledged) < want {
				return fmt.Errorf("the last write gave %v", last) //nolint:errorlint // it may be nil
			}
			return nil
		})
	}
	progress()
	upset()
	progress()
}

// check finds every acknowledged write and commit, in a Pod that has just been
// made from the store.
func (f *fleet) check(r replica) {
	f.Helper()
	f.eventually("the workspace stops", func() error { return r.Stop(f.Context()) })
	files, commits := strings.Fields(f.sh(r, "cat w*")), strings.Fields(f.sh(r, "git log --format=%s"))
	for _, name := range f.acknowledged {
		n, _ := strconv.Atoi(name[1:])
		if !slices.Contains(files, name) || n%3 == 0 && !slices.Contains(commits, name) {
			f.Fatalf("%s was acknowledged, and is lost; there are the files %s and the commits %s",
				name, files, commits)
		}
	}
}

func (f *fleet) pods() string {
	return f.cluster.Kubectl("get", "pods", "-o", "jsonpath={range .items[*]}{.metadata.name} {.status.phase}{end}")
}

func TestFleetLosesNoAcknowledgedWrite(t *testing.T) {
	f := newFleet(t)
	f.configure()
	a, b := f.start(), f.start()
	_, err := a.client.Create(t.Context(), api.CreateRequest{Name: "task", Dir: "shop"})
	berthtest.Must(t, err)

	t.Log("the owner is killed")
	f.writeDuring(b, func() { berthtest.Must(t, a.process.Kill()) })
	f.check(b)

	t.Log("the next owner is paused past its lease, in the middle of a command")
	a = f.start()
	late := make(chan error, 1)
	f.writeDuring(a, func() {
		running, output := io.Pipe()
		go func() {
			p, err := b.Exec(t.Context(), api.ExecRequest{
				Argv: []string{"sh", "-c", "echo; until [ -e go ]; do sleep 0.1; done; echo late >README"},
			}, api.Streams{Stdout: output})
			_ = output.Close()
			if err == nil && (p.ExitCode == nil || *p.ExitCode != 0) {
				err = fmt.Errorf("it ended: %s", p.Reason)
			}
			late <- err
		}()
		_, err := running.Read(make([]byte, 1))
		berthtest.Must(t, err)
		berthtest.Must(t, b.process.Signal(syscall.SIGSTOP))
	})
	f.sh(a, "touch go")
	state := func() string {
		info, err := a.Info(t.Context())
		berthtest.Must(t, err)
		log, err := a.Log(t.Context(), api.LogRequest{})
		berthtest.Must(t, err)
		return fmt.Sprintln(info.Version, len(log.Checkpoints), f.pods(), gittest.Git(t, f.repo, "for-each-ref"))
	}
	before := state()
	berthtest.Must(t, b.process.Signal(syscall.SIGCONT))
	if err := <-late; err == nil {
		t.Error("the old owner acknowledged its command")
	}
	if got := f.sh(b, "cat README"); got != "hello" {
		t.Errorf("README says %q", got)
	}
	berthtest.Must(t, b.process.Signal(syscall.SIGTERM))
	if exit, err := b.process.Wait(); err != nil || !exit.Success() {
		t.Errorf("the old owner did not shut down cleanly: %v, %v", exit, err)
	}
	if state() != before {
		t.Errorf("the old owner changed\n%s\ninto\n%s", before, state())
	}
	f.check(a)

	t.Log("PostgreSQL crashes")
	b = f.start()
	f.writeDuring(b, func() { f.postgres("restart") })
	f.check(a)

	t.Log("a guest whose owner is silent, and whom nobody replaces, ends itself")
	berthtest.Must(t, a.process.Signal(syscall.SIGSTOP))
	f.eventually("the Pod has ended", func() error {
		if pods := f.pods(); !strings.HasSuffix(pods, " Succeeded") {
			return fmt.Errorf("it is %s", pods)
		}
		return nil
	})
	f.eventually("the work is merged", func() error { _, err := b.Merge(t.Context(), api.MergeRequest{}); return err })
	for _, name := range f.acknowledged {
		gittest.Read(t, f.repo, name)
	}
	_, err = b.Remove(t.Context(), api.RemoveRequest{})
	berthtest.Must(t, err)
	if left := f.cluster.Kubectl("get", "pods,networkpolicies", "-o", "name"); left != "" {
		t.Errorf("the cluster still has %s", left)
	}
	if _, err := os.Stat(f.home + "/blobs"); err == nil {
		t.Error("checkpoint content went to the state directory")
	}
	t.Logf("%d of %d writes were acknowledged", len(f.acknowledged), f.attempts)
}
