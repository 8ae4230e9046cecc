package docker_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/dev/need"
	"github.com/berth/berth/internal/state/statedir"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/provider/docker"
)

// The images that .ci/docker.sh makes.
const (
	gitImage  = "localhost/berth-test:git"
	bareImage = "localhost/berth-test:busybox"
)

// rig is a runtime whose caller's DOCKER_HOST names the engine of the tests. It
// looks at that engine through the docker command.
type rig struct {
	*berthtest.Rig
	host, repo string
	options    docker.Options
}

func open(tb testing.TB, config, contract string) rig {
	host := need.Env(tb, "BERTH_TEST_DOCKER")
	need.Program(tb, "docker")
	if t, ok := tb.(*testing.T); ok {
		t.Parallel()
	}
	home, options := gittest.Dir(tb), docker.Options{Image: bareImage, Dir: gittest.Dir(tb)}
	gittest.Write(tb, home, map[string]string{"config.toml": "provider = \"docker\"\n" + config})
	r := berthtest.Open(tb, berth.Options{Home: home, Providers: []provider.Provider{docker.New(options)}})
	r.Ctx = berth.WithEnv(r.Ctx, append(gittest.Env(), "DOCKER_HOST="+host))
	return rig{r, host, gittest.New(tb, map[string]string{"a": "a\n", "berth.toml": contract}), options}
}

// create also returns a workspace that is not ready. Its containers go with the test.
func (r rig) create(name string) (*berth.Workspace, error) {
	ws, err := r.Create(r.Ctx, api.CreateRequest{Dir: r.repo, Name: name})
	if ws != nil {
		r.TB.Cleanup(func() { r.sweep(ws.ID()) })
	}
	return ws, err
}

func (r rig) workspace(name string) *berth.Workspace {
	r.TB.Helper()
	ws, err := r.create(name)
	berthtest.Must(r.TB, err)
	return ws
}

func (r rig) sweep(workspace string) {
	if ids := r.containers(workspace, "{{.ID}}"); ids != "" {
		r.docker(append([]string{"rm", "--force", "--volumes"}, strings.Fields(ids)...)...)
	}
	if names := r.volumes(workspace); names != "" {
		r.docker(append([]string{"volume", "rm"}, strings.Fields(names)...)...)
	}
}

func (r rig) docker(args ...string) string {
	r.TB.Helper()
	var stderr strings.Builder
	cmd := exec.Command("docker", append([]string{"--host", r.host}, args...)...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		r.TB.Fatalf("docker %s: %v\n%s%s", strings.Join(args, " "), err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func (r rig) containers(workspace, format string) string {
	return r.docker("ps", "--all", "--filter", "label=berth.workspace="+workspace, "--format", format)
}

func (r rig) volumes(workspace string) string {
	return r.docker("volume", "ls", "--quiet", "--filter", "label=berth.workspace="+workspace)
}

// build makes an image from the bare one and further lines of a Dockerfile.
func (r rig) build(lines string) (image string) {
	dir, image := gittest.Dir(r.TB), "localhost/berth-test:"+statedir.NewID()
	gittest.Write(r.TB, dir,
		map[string]string{"Dockerfile": fmt.Sprintf("FROM %s\nLABEL name=%s\n%s\n", bareImage, image, lines)})
	r.docker("build", "--quiet", "--network", "none", "--tag", image, dir)
	r.TB.Cleanup(func() { r.docker("rmi", image) })
	return image
}

func (r rig) contract(format string, args ...any) {
	gittest.Commit(r.TB, r.repo, "Contract", map[string]string{"berth.toml": fmt.Sprintf(format, args...)})
}

func (r rig) expect(what, got, want string) {
	r.TB.Helper()
	if got != want {
		r.TB.Fatalf("%s:\n%s\nwant:\n%s", what, got, want)
	}
}

func (r rig) contains(what, got, want string) {
	r.TB.Helper()
	if !strings.Contains(got, want) {
		r.TB.Fatalf("%s:\n%s\nwant %q in it", what, got, want)
	}
}
