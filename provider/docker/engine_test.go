package docker_test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/dev/need"
	"github.com/berth/berth/internal/state/statedir"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/provider/docker"
	"github.com/berth/berth/provider/providertest"
)

func TestDockerPassesTheSuiteOfEveryProvider(t *testing.T) {
	p := docker.New(docker.Options{Host: need.Env(t, "BERTH_TEST_DOCKER"), Dir: gittest.Dir(t)})
	providertest.Run(t, providertest.Config{Provider: p, Image: gitImage, BareImage: bareImage})
}

func TestDockerNeedsNothingOfAnImageButSh(t *testing.T) {
	r := open(t, "", "")
	image := r.build(`RUN cp /bin/busybox /sh && rm -r /bin /root /tmp /etc/passwd /etc/group
ENV PATH=/ FLAVOUR=plain
USER 4242
ENTRYPOINT ["/absent"]`)
	r.contract("container.image = %q\n[[setup]]\nrun = 'echo $FLAVOUR >made'\n[[check]]\nrun = 'test -s made'\n", image)
	ws := r.workspace("task")
	r.expect("what set-up made inside", r.Sh(ws, "test ! -e /bin; read word <made; echo $word; echo b >a"), "plain")
	_, err := ws.Undo(r.Ctx)
	berthtest.Must(t, err)
	r.expect("the file after undo", gittest.Read(t, ws.Path(), "a"), "a\n")
}

// A separate guest is what macOS uses, and Linux for another architecture.
func TestDockerRunsASeparateGuest(t *testing.T) {
	r := open(t, "", "")
	r.options.Guest = filepath.Join(gittest.Dir(t), "guest-ARCH")
	rig := berthtest.Open(t, berth.Options{Home: r.Home, Providers: []provider.Provider{docker.New(r.options)}})
	rig.Ctx, r.Rig = r.Ctx, rig
	_, err := r.create("task")
	r.contains("the hint while it is missing", berthtest.Fails(t, err, fault.SandboxUnavailable).Hint,
		"./cmd/berth-guest")

	file := strings.Replace(r.options.Guest, "ARCH", runtime.GOARCH, 1)
	build := exec.Command("go", "build", "-buildvcs=false", "-o", file, "../../cmd/berth-guest")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux"), t.Output()
	berthtest.Must(t, build.Run())
	r.expect("the guest inside", r.Sh(r.workspace("task"), "cat /.berth/* | sha256sum"),
		fmt.Sprintf("%x  -", sha256.Sum256([]byte(gittest.Read(t, "/", file)))))
}

func TestDockerCommandsAreTheUserWithNoCapabilities(t *testing.T) {
	r := open(t, "", "")
	ws := r.workspace("task")
	r.expect("the capabilities", r.Sh(ws,
		"grep -E '^(Cap(Prm|Eff|Bnd|Amb)|Seccomp):' /proc/self/status | cut -f2 | sort -u"), "0000000000000000\n2")
	r.expect("the account",
		r.Sh(ws, `mkdir made; : >made/file; test "$(id -un)" = "$USER"; grep "^$USER:" /etc/passwd | cut -d: -f3,6`),
		fmt.Sprint(os.Geteuid(), ":", r.Sh(ws, "echo $HOME")))
	for _, name := range []string{"made", "made/file"} {
		info, err := os.Stat(filepath.Join(ws.Path(), name))
		berthtest.Must(t, err)
		owner := info.Sys().(*syscall.Stat_t)
		r.expect("the owner of "+name, fmt.Sprint(owner.Uid, owner.Gid), fmt.Sprint(os.Geteuid(), os.Getegid()))
	}
	r.Sh(ws, fmt.Sprintf("test ! -e %[1]s/a; test ! -e %[1]s/.git/config; test ! -e %s/config.toml", r.repo, r.Home))
	r.expect("writing to the repository's objects",
		r.Sh(ws, "touch "+r.repo+"/.git/objects/x 2>&1 | grep -o Read-only"), "Read-only")
}

func TestDockerShowsSharedPathsWithoutTheirCredentials(t *testing.T) {
	home, cache := gittest.Dir(t), gittest.Dir(t)
	gittest.Write(t, home, map[string]string{"data": "shown\n", ".ssh/id_ed25519": "secret\n", ".netrc": "secret\n"})
	r := open(t, fmt.Sprintf("[sandbox]\nread = [%q]\nwrite = [%q]\n", home, cache), "")
	r.Ctx = berth.WithEnv(r.Ctx, append(gittest.Env(), "DOCKER_HOST="+r.host, "HOME="+home))
	ws := r.workspace("task")
	r.expect("what can be read", r.Sh(ws, "cd "+home+"; cat data .netrc .ssh/* 2>/dev/null || :"), "shown")
	r.contains("writing there", r.Sh(ws, "touch "+home+"/new 2>&1 || :"), "Read-only")
	r.Sh(ws, "echo cached >"+cache+"/file")
	r.expect("the file in the writable path", gittest.Read(t, cache, "file"), "cached\n")

	gittest.Write(t, r.Home, map[string]string{
		"config.toml": fmt.Sprintf("provider = 'docker'\nsandbox.write = [%q]\n", r.repo+"/.git"),
	})
	_, err := r.create("greedy")
	berthtest.Fails(t, err, fault.Denied)
}

func TestDockerEnforcesLimits(t *testing.T) {
	r := open(t, "[limits]\nmemory = \"128MiB\"\ncpus = 0.5\nprocesses = 64\n", "")
	ws := r.workspace("task")
	if lacks := r.Info(ws).Lacks; len(lacks) > 0 {
		t.Fatalf("it lacks %q", lacks)
	}
	// The kernel's own account, from either version of control groups.
	r.expect("the CPU quota",
		r.Sh(ws, "cd /sys/fs/cgroup; "+
			"cat cpu.max 2>/dev/null || echo $(cat cpu/cpu.cfs_quota_us cpu/cpu.cfs_period_us)"), "50000 100000")
	r.expect("taking 300 MB", r.Sh(ws, "dd if=/dev/zero of=/dev/null bs=300M count=1 2>/dev/null || echo $?"), "137")
	r.contains("starting 100 processes",
		r.Sh(ws, "sh -c 'for i in $(seq 100); do sleep 2 & done' 2>&1 || :"), "can't fork")
	r.expect("the next command", r.Sh(ws, "echo fine"), "fine")
}

func TestDockerEgressIsOnlyByTheProxy(t *testing.T) {
	var ports [3]int // a host port, an allowed host, and neither
	for i := range ports {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, "server ", i)
		}))
		t.Cleanup(server.Close)
		ports[i] = server.Listener.Addr().(*net.TCPAddr).Port
	}
	r := open(t, fmt.Sprintf("[sandbox]\nhost_ports = [%d]\nhosts = ['127.0.0.1:%d']\n", ports[0], ports[1]), "")
	ws := r.workspace("task")
	get := func(proxy string, port int) string {
		return r.Sh(ws, fmt.Sprintf("wget -qO- -Y %s http://127.0.0.1:%d 2>&1 || :", proxy, port))
	}
	r.expect("the interfaces that are up", r.Sh(ws, "ip -o link | grep '[<,]UP' | cut -d' ' -f2; ip route"), "lo:")
	r.expect("a host port", get("off", ports[0]), "server 0")
	r.expect("an allowed host by the proxy", get("on", ports[1]), "server 1")
	r.contains("an allowed host directly", get("off", ports[1]), "refused")
	r.contains("another host by the proxy", get("on", ports[2]), "403")
}

// database is a contract whose service is built like a database's image: it
// starts as root, and keeps its data in a volume that belongs to another user.
func (r rig) database() {
	image := r.build(`RUN mkdir /data && chown 70:70 /data && chmod 700 /data
VOLUME /data
CMD trap exit TERM; echo $GREETING $(id -u) $(grep CapBnd /proc/self/status) >>/data/index.html; httpd -f -p 5432 -h /data & wait`)
	r.contract("[[service]]\nname = 'db'\nimage = %q\nport = 5432\nenv.GREETING = 'started'\n", image)
}

const (
	askDatabase = "wget -qO- -Y off http://db:5432"
	oneStart    = "started 70 CapBnd: 0000000000000000"
)

func TestDockerGivesEachWorkspaceItsOwnServices(t *testing.T) {
	r := open(t, "", "")
	r.database()
	one, two := r.workspace("one"), r.workspace("two")
	berthtest.Must(t, two.Stop(r.Ctx))
	r.expect("the first one's service", r.Sh(one, askDatabase), oneStart)
	r.expect("the second one's, on the same port", r.Sh(two, askDatabase), oneStart+"\n"+oneStart)

	forward, err := one.Forward(r.Ctx, api.ForwardRequest{Port: 5432})
	berthtest.Must(t, err)
	response, err := http.Get(forward.URL)
	berthtest.Must(t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	berthtest.Must(t, err)
	r.expect("the service from the host", string(page), oneStart+"\n")

	berthtest.Must(t, one.Stop(r.Ctx))
	visit := httptest.NewRecorder()
	one.Proxy(api.Endpoint{Service: "db"}).ServeHTTP(visit, httptest.NewRequest(http.MethodGet, "/", nil))
	r.expect("the service after a request started it", visit.Body.String(), oneStart+"\n"+oneStart+"\n")
	r.expect("the ports", fmt.Sprint(r.Info(one).Ports), "[{5432 db }]")
}

func TestDockerHibernationStopsAndRemovalLeavesNothing(t *testing.T) {
	r := open(t, "", "")
	r.database()
	ws := r.workspace("task")
	r.Sh(ws, "echo kept >/tmp/outside-the-tree")
	ids := r.containers(ws.ID(), "{{.ID}}")
	berthtest.Must(t, ws.Stop(r.Ctx))
	r.expect("the containers after stop", r.containers(ws.ID(), "{{.State}}"), "exited\nexited")
	r.expect("what they kept", r.Sh(ws, "cat /tmp/outside-the-tree; "+askDatabase), "kept\n"+oneStart+"\n"+oneStart)
	r.expect("the containers after resuming", r.containers(ws.ID(), "{{.ID}}"), ids)

	berthtest.Must(t, ws.Stop(r.Ctx))
	gittest.Write(t, r.Home, map[string]string{"config.toml": "limits.memory = '1GiB'\n"})
	r.expect("the data in containers that were recreated",
		r.Sh(ws, "test ! -e /tmp/outside-the-tree; "+askDatabase+" | wc -l"), "3")

	_, err := ws.Remove(r.Ctx, api.RemoveRequest{})
	berthtest.Must(t, err)
	r.expect("what is left", r.containers(ws.ID(), "{{.Names}}")+r.volumes(ws.ID()), "")
}

func TestDockerSaysWhyAServiceEnded(t *testing.T) {
	r := open(t, "",
		fmt.Sprintf("[[service]]\nname = 'db'\nimage = %q\nport = 5432\nrun = 'on-the-host'\n"+
			"command = ['sh', '-c', 'echo no password is set >&2; exit 3']\n", bareImage))
	ws, _ := r.create("task")
	if ws == nil || r.Info(ws).Ready {
		t.Fatal("the workspace is ready, or was not kept")
	}
	proof, _ := ws.Ready(r.Ctx, api.ReadyRequest{})
	if !slices.ContainsFunc(proof.Steps, func(s api.Step) bool {
		return s.Command == bareImage && s.ExitCode == 3 && strings.Contains(s.Output, "no password is set")
	}) {
		t.Errorf("the proof is %+v", proof)
	}
}

func TestDockerNoticesAServiceThatEndsAfterTheProof(t *testing.T) {
	r := open(t, "", fmt.Sprintf("[[service]]\nname = 'db'\nimage = %q\n"+
		"command = ['sh', '-c', 'nc -l -p 9000; exit 3']\n", bareImage))
	ws := r.workspace("task")
	r.Sh(ws, "until nc 127.0.0.1 9000 </dev/null; do sleep 0.1; done")
	for deadline := time.Now().Add(time.Minute); r.Info(ws).Ready; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("it is still ready")
		}
	}
	r.contains("the way to mend it", r.Info(ws).Problem.Hint, "berth stop task && berth ready task")
	berthtest.Must(t, ws.Stop(r.Ctx))
	_, err := ws.Ready(r.Ctx, api.ReadyRequest{})
	berthtest.Must(t, err)
	r.expect("whether it is ready again", fmt.Sprint(r.Info(ws).Ready), "true")
}

func TestDockerContainerThatIsRemovedComesBack(t *testing.T) {
	r := open(t, "", "")
	ws := r.workspace("task")
	r.Sh(ws, "echo work >a")
	r.sweep(ws.ID())
	_, err := ws.Exec(r.Ctx, api.ExecRequest{Argv: []string{"true"}}, api.Streams{})
	if !fault.Is(err, fault.OutcomeUnknown) { // if it was sent before the stream was seen to end
		berthtest.Must(t, err)
	}
	r.expect("the work", r.Sh(ws, "cat a"), "work")
}

func TestDockerOrphansAreCollected(t *testing.T) {
	r := open(t, "", "")
	ws := r.workspace("task")
	own, dir := r.containers(ws.ID(), "{{.ID}} {{.State}}"), gittest.Dir(t)
	gittest.Write(t, dir, map[string]string{"work/a": "", "home/a": "", "tmp/a": ""})
	spec := provider.Spec{
		Place: provider.Place{
			Installation: r.containers(ws.ID(), `{{.Label "berth.installation"}}`), Tenant: "default",
			Workspace: statedir.NewID(), Dir: dir,
		},
		Root: dir + "/work", Home: dir + "/home", Temp: dir + "/tmp",
		Sidecars: []provider.Sidecar{{Name: "db", Image: r.build("VOLUME /data"), Command: []string{"true"}}},
	}
	t.Cleanup(func() { r.sweep(spec.Workspace) })
	orphan, err := docker.New(r.options).Provision(r.Ctx, spec)
	berthtest.Must(t, err)
	defer orphan.Stream.Close()
	r.contains("the orphan's volumes", r.volumes(spec.Workspace), "-db-")

	done, err := r.GC(r.Ctx)
	berthtest.Must(t, err)
	if done.Orphans == 0 || len(done.Kept) > 0 {
		t.Errorf("gc did %+v", done)
	}
	r.expect("what is left of the orphan", r.containers(spec.Workspace, "{{.Names}}")+r.volumes(spec.Workspace), "")
	r.expect("the workspace's container", r.containers(ws.ID(), "{{.ID}} {{.State}}"), own)
}

// BenchmarkDockerCommand times a whole step, with its checkpoints, against docker
// exec in the same container.
func BenchmarkDockerCommand(b *testing.B) {
	r := open(b, "", fmt.Sprintf("container.image = %q\n", gitImage))
	ws := r.workspace("task")
	id := r.containers(ws.ID(), "{{.ID}}")
	berthtest.Compare(b, func() { r.Sh(ws, "true") }, "docker", func() { r.docker("exec", id, "sh", "-ec", "true") })
}
