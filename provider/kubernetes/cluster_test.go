package kubernetes_test

import (
	"context"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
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
	"github.com/berth/berth/internal/dev/kubetest"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/provider/kubernetes"
	"github.com/berth/berth/provider/providertest"
)

func TestKubernetesPassesTheSuiteOfEveryProvider(t *testing.T) {
	for name, volume := range map[string]int64{"WithoutAVolume": 0, "WithAVolume": 1 << 30} {
		t.Run(name, func(t *testing.T) {
			c := kubetest.New(t)
			p := kubernetes.New(kubernetes.Options{
				Kubeconfig: c.Kubeconfig, Image: c.Image, VolumeBytes: volume, ScheduleWait: 2 * time.Minute,
			})
			providertest.Run(t, providertest.Config{Provider: p, Image: c.Image, BareImage: c.BareImage})
		})
	}
}

type rig struct {
	*berthtest.Rig
	*kubetest.Cluster
	provider *kubernetes.Provider
	repo     string
}

func open(tb testing.TB, options kubernetes.Options, config string) rig {
	if t, ok := tb.(*testing.T); ok {
		t.Parallel()
	}
	c, home := kubetest.New(tb), gittest.Dir(tb)
	gittest.Write(tb, home, map[string]string{"config.toml": "provider = \"kubernetes\"\n" + config})
	if options.Image == "" {
		options.Image = c.Image
	}
	p := kubernetes.New(options)
	r := berthtest.Open(tb, berth.Options{Home: home, Providers: []provider.Provider{p}})
	r.Ctx = berth.WithEnv(r.Ctx, append(gittest.Env(), "KUBECONFIG="+c.Kubeconfig))
	repo := gittest.New(tb, map[string]string{"a": "a\n", ".gitignore": "node_modules\n"})
	gittest.Git(tb, repo, "config", "user.name", "Test")
	gittest.Git(tb, repo, "config", "user.email", "test@example.com")
	return rig{r, c, p, repo}
}

func (r rig) workspace() *berth.Workspace { return r.New(r.repo, "task") }

func (r rig) expect(what, got, want string) {
	r.TB.Helper()
	if got != want {
		r.TB.Fatalf("%s:\n%s\nwant:\n%s", what, got, want)
	}
}

func (r rig) objects() string { return r.Kubectl("get", "pods,networkpolicies,pvc", "-o", "name") }

func (r rig) pod(template string) string {
	return r.Kubectl("get", "pods", "-o", "jsonpath={range .items[*]}"+template+"{end}")
}

// deletePod returns once the workspace has another.
func (r rig) deletePod(ws *berth.Workspace) {
	r.Kubectl("delete", "pods", "--all")
	ctx, cancel := context.WithTimeout(r.Ctx, 3*time.Minute)
	defer cancel()
	for {
		if _, err := ws.Exec(ctx, api.ExecRequest{Argv: []string{"true"}}, api.Streams{}); !fault.Is(err,
			fault.OutcomeUnknown) {
			berthtest.Must(r.TB, err)
			return
		}
	}
}

func TestKubernetesADeletedPodComesBackFromItsLastCheckpoint(t *testing.T) {
	r := open(t, kubernetes.Options{}, "")
	gittest.Commit(t, r.repo, "Contract", map[string]string{
		"berth.toml": "[[setup]]\nrun = \"mkdir node_modules && echo built >node_modules/x\"\n" +
			"inputs = [\"berth.toml\"]\noutputs = [\"node_modules\"]\n",
	})
	ws := r.workspace()
	r.Sh(ws, "echo committed >a; git commit -qam work; echo staged >b; git add b; echo loose >c")
	r.deletePod(ws)
	r.expect("the work", r.Sh(ws, "git log -1 --format=%s; git status --porcelain; cat a b c node_modules/x"),
		"work\nA  b\n?? c\ncommitted\nstaged\nloose\nbuilt")
}

func TestKubernetesAVolumeKeepsWhatCheckpointsDoNot(t *testing.T) {
	r := open(t, kubernetes.Options{VolumeBytes: 1 << 30, ScheduleWait: 2 * time.Minute}, "")
	ws := r.workspace()
	r.Sh(ws, "mkdir node_modules; echo built >node_modules/x; echo history >~/notes")
	r.deletePod(ws)
	r.expect("the files", r.Sh(ws, "cat node_modules/x ~/notes; git status --porcelain"), "built\nhistory")
	_, err := ws.Remove(r.Ctx, api.RemoveRequest{})
	berthtest.Must(t, err)
	r.expect("what is left", r.objects(), "")
}

func TestKubernetesASidecarsDataIsClonedAgainInANewPod(t *testing.T) {
	r := open(t, kubernetes.Options{VolumeBytes: 1 << 30, ScheduleWait: 2 * time.Minute}, "")
	gittest.Commit(t, r.repo, "Contract", map[string]string{"berth.toml": fmt.Sprintf(`[[service]]
name = "web"
image = %q
command = ['sh', '-c', 'echo $(echo up) $$ >/tmp/index.html; exec httpd -f -p 8080 -h /tmp']
port = 8080
[data]
clone = "wget -qO- -Y off http://127.0.0.1:8080 >>~/clones"
`, r.BareImage)})
	ws := r.workspace()
	r.expect("the first clone", r.Sh(ws, "cat ~/clones"), "up 1")
	r.deletePod(ws)
	r.expect("the clones", r.Sh(ws, "cat ~/clones"), "up 1\nup 1")

	visit := httptest.NewRecorder()
	ws.Proxy(api.Endpoint{Port: 8080}).ServeHTTP(visit, httptest.NewRequest("GET", "/", nil))
	r.expect("the service's page", visit.Body.String(), "up 1\n")
	r.expect("the ports", fmt.Sprint(r.Info(ws).Ports), "[{8080 web }]")
}

func TestKubernetesSaysWhyAServiceEndsAtOnce(t *testing.T) {
	r := open(t, kubernetes.Options{}, "")
	gittest.Commit(t, r.repo, "Contract", map[string]string{"berth.toml": fmt.Sprintf(
		"[[service]]\nname = 'db'\nimage = %q\nport = 5432\n"+
			"command = ['sh', '-c', 'echo no password is set; exit 3']\n", r.BareImage)})
	// The kubelet starts the guest only if it happens to see the sidecar running.
	ws, err := r.Create(r.Ctx, api.CreateRequest{Dir: r.repo, Name: "task"})
	said := fmt.Sprint(err)
	if ws != nil {
		proof, _ := ws.Ready(r.Ctx, api.ReadyRequest{})
		said = fmt.Sprint(proof.Steps)
	}
	if !strings.Contains(said, "no password is set") {
		t.Errorf("it said %s", said)
	}
}

func TestKubernetesADroppedStreamReconnectsWithoutEndingACommand(t *testing.T) {
	r := open(t, kubernetes.Options{}, "")
	ws := r.workspace()
	before := r.pod("{.metadata.uid}")
	// The bridge is the far end of the exec stream.
	got := r.Sh(ws, `for round in 1 2 3; do
		until bridge=$(grep -la -e '--br[i]dge' /proc/[0-9]*/cmdline); do
			[ $((tries += 1)) -lt 1200 ] || exit 1; sleep 0.05
		done
		seq 20000; kill -9 $(echo "$bridge" | cut -d/ -f3) || :; seq 20000; sleep 0.1
	done 2>/dev/null`)
	var want strings.Builder
	for i := range 6 * 20000 {
		fmt.Fprintln(&want, i%20000+1)
	}
	if got+"\n" != want.String() {
		t.Errorf("the output has %d bytes, and is not the %d that were written", len(got)+1, want.Len())
	}
	r.expect("the Pod", r.pod("{.metadata.uid}"), before)
}

func TestKubernetesAPodIsConfinedAndSaysWhatItLacks(t *testing.T) {
	r := open(t, kubernetes.Options{}, "[limits]\nmemory = \"512MiB\"\ncpus = 0.5\n")
	r.Kubectl("label", "namespace", r.Namespace, "--overwrite", "pod-security.kubernetes.io/enforce=restricted")
	ws := r.workspace()
	r.expect("inside",
		r.Sh(ws, "id -u; test ! -e /var/run/secrets; grep -E '^(Seccomp|CapBnd):' /proc/self/status | cut -f2"),
		"65530\n0000000000000000\n2")
	r.expect("the limits", r.pod("{.spec.containers[0].resources.limits}"), `{"cpu":"500m","memory":"536870912"}`)
	r.expect("the policy", r.Kubectl("get", "networkpolicies", "-o", "jsonpath={.items[*].spec}"),
		fmt.Sprintf(`{"podSelector":{"matchLabels":{"berth.place":%q}},"policyTypes":["Ingress","Egress"]}`,
			r.pod(`{.metadata.labels.berth\.place}`)))
	if lacks := r.Info(ws).Lacks; !slices.Equal(lacks, []string{string(provider.NetworkClosed)}) {
		t.Errorf("it lacks %q", lacks)
	}
}

func TestKubernetesAPodThatCannotStartFailsWithTheClustersReason(t *testing.T) {
	for name, c := range map[string]struct {
		options      kubernetes.Options
		config, says string
	}{
		"missing image": {
			options: kubernetes.Options{Image: "localhost/absent:test"},
			says:    "cannot get the image localhost/absent:test: ",
		},
		"not an image": {options: kubernetes.Options{Image: "NOT::AN::IMAGE"}, says: "InvalidImageName"},
		"too large":    {config: "[limits]\ncpus = 4000\n", says: "Insufficient cpu"},
		"no such node": {
			options: kubernetes.Options{NodeSelector: map[string]string{"pool": "absent"}},
			says:    "didn't match Pod's node",
		},
		"no such runtime": {
			options: kubernetes.Options{RuntimeClass: "absent"}, says: `RuntimeClass "absent" not found`,
		},
		"no such storage": {
			options: kubernetes.Options{VolumeBytes: 1 << 30, StorageClass: "absent"}, says: "PersistentVolumeClaims",
		},
		"a forbidden namespace": {options: kubernetes.Options{Namespace: "default"}, says: "is forbidden"},
	} {
		t.Run(name, func(t *testing.T) {
			if strings.Contains(name, "image") {
				c.options.ScheduleWait = time.Hour
			} else {
				c.options.ScheduleWait = 3 * time.Second
			}
			r := open(t, c.options, c.config)
			_, err := r.Create(r.Ctx, api.CreateRequest{Dir: r.repo, Name: "task"})
			if f := berthtest.Fails(t, err, fault.SandboxUnavailable); !strings.Contains(f.Message, c.says) ||
				strings.Contains(f.Message, "did not start within") {
				t.Errorf("got %q, want %q in it", f.Message, c.says)
			}
			r.expect("what is left", r.objects()+gittest.Git(t, r.repo, "branch", "--list", "berth/*"), "")
		})
	}
}

func TestKubernetesAFullQuotaRefusesAndAStopMakesRoom(t *testing.T) {
	r := open(t, kubernetes.Options{VolumeBytes: 1 << 30, ScheduleWait: 2 * time.Minute}, "")
	r.Kubectl("create", "quota", "one", "--hard=pods=1,persistentvolumeclaims=1")
	ws := r.workspace()
	_, err := r.Create(r.Ctx, api.CreateRequest{Dir: r.repo, Name: "another"})
	if f := berthtest.Fails(t, err, fault.Limit); !strings.Contains(f.Message, "exceeded quota: one") {
		t.Errorf("got %q", f.Message)
	}
	berthtest.Must(t, ws.Stop(r.Ctx))
	r.Kubectl("wait", "quota/one", "--for=jsonpath={.status.used.pods}=0", "--timeout=2m")
	r.expect("with its claim filling the quota", r.Sh(ws, "cat a"), "a")
}

func TestKubernetesARuntimeClassIsUsed(t *testing.T) {
	class := fmt.Sprint("berth-test-", os.Getpid())
	r := open(t, kubernetes.Options{RuntimeClass: class}, "")
	r.Submit("---\n{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: " + class + "}, handler: runc}")
	defer r.Kubectl("delete", "runtimeclass", class)
	r.workspace()
	r.expect("the class", r.pod("{.spec.runtimeClassName}"), class)
}

func TestKubernetesAWorkspaceStaysOnItsClusterAndGCFindsOrphans(t *testing.T) {
	r := open(t, kubernetes.Options{}, "")
	ws := r.workspace()
	berthtest.Must(t, ws.Stop(r.Ctx))
	r.Ctx = berth.WithEnv(r.Ctx, append(gittest.Env(), "KUBECONFIG="+filepath.Join(r.Home, "another")))
	r.Sh(ws, "true")
	own := r.objects()

	dir := gittest.Dir(t)
	orphan, err := r.provider.Provision(berth.WithEnv(r.Ctx, []string{"KUBECONFIG=" + r.Kubeconfig}), provider.Spec{
		Place: provider.Place{
			Installation: r.pod(`{.metadata.labels.berth\.installation}`), Tenant: "default", Workspace: "Not A Label!",
			Fence: 3, Dir: dir,
		},
		Root: dir + "/work", Home: dir + "/home", Temp: dir + "/tmp",
	})
	berthtest.Must(t, err)
	defer orphan.Stream.Close()
	done, err := r.GC(r.Ctx)
	berthtest.Must(t, err)
	if done.Orphans == 0 || len(done.Kept) > 0 {
		t.Errorf("gc did %+v", done)
	}
	r.expect("what is left", r.objects(), own)
}

func TestKubernetesOrphansAreFoundByALaterProcess(t *testing.T) {
	options := kubernetes.Options{Dir: gittest.Dir(t)}
	r := open(t, options, "")
	ws := r.workspace()
	installation := r.pod(`{.metadata.labels.berth\.installation}`)
	gittest.Write(t, options.Dir, map[string]string{"gone.json": fmt.Sprintf(`{"kubeconfig": %q}`, r.Home+"/deleted")})
	found, err := kubernetes.New(options).List(t.Context(), installation)
	berthtest.Must(t, err)
	if len(found) != 1 || found[0].Workspace != ws.ID() {
		t.Errorf("it found %+v", found)
	}
}

func TestKubernetesTheManifestsAreValidAndGrantNothingElse(t *testing.T) {
	t.Parallel()
	c := kubetest.New(t)
	c.Submit(c.Manifest("server.yaml"), "--dry-run=server", "--validate=strict")
	for question, want := range map[string]string{
		"create pods": "yes", "get secrets": "no", "update pods": "no", "list nodes": "no",
		"create pods --namespace " + c.Namespace + "-system": "no",
	} {
		out, _ := exec.Command("kubectl",
			append([]string{"--kubeconfig", c.Kubeconfig, "auth", "can-i"}, strings.Fields(question)...)...).Output()
		if got := strings.TrimSpace(string(out)); got != want {
			t.Errorf("may it %s? %q", question, got)
		}
	}
}

// BenchmarkKubernetesCommand times a whole step, with its checkpoints, against kubectl exec
// in the same Pod.
func BenchmarkKubernetesCommand(b *testing.B) {
	r := open(b, kubernetes.Options{}, "")
	ws := r.workspace()
	pod := r.pod("{.metadata.name}")
	berthtest.Compare(b, func() { r.Sh(ws, "true") }, "kubectl", func() {
		r.Kubectl("exec", pod, "--", "sh", "-ec", "true")
	})
}
