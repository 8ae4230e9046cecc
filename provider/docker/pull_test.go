package docker_test

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
)

// registry serves the bare image's files as private:1, to the user me. It is on
// the test's localhost, which must be the engine's: see .ci/docker.sh run.
func (r rig) registry() (address string) {
	id := r.docker("create", bareImage)
	defer r.docker("rm", id)
	dir := gittest.Dir(r.TB)
	r.docker("export", "--output", dir+"/layer", id)
	layer, packed := gittest.Read(r.TB, dir, "layer"), new(bytes.Buffer)
	w := gzip.NewWriter(packed)
	fmt.Fprint(w, layer)
	berthtest.Must(r.TB, w.Close())

	const kind = "application/vnd.docker."
	content := map[string]string{}
	digest := func(text string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(text))) }
	describe := func(mediaType, text string) string {
		content[digest(text)] = text
		return fmt.Sprintf(`{"mediaType": %q, "size": %d, "digest": %q}`, kind+mediaType, len(text), digest(text))
	}
	config := fmt.Sprintf(`{"os": "linux", "architecture": %q, "rootfs": {"type": "layers", "diff_ids": [%q]}}`,
		runtime.GOARCH, digest(layer))
	manifest := fmt.Sprintf(`{"schemaVersion": 2, "mediaType": %q, "config": %s, "layers": [%s]}`,
		kind+"distribution.manifest.v2+json",
		describe("container.image.v1+json", config), describe("image.rootfs.diff.tar.gzip", packed.String()))
	content["v2"], content["1"], content[digest(manifest)] = "{}", manifest, manifest

	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		user, password, _ := req.BasicAuth()
		switch text, found := content[path.Base(req.URL.Path)]; {
		case user != "me" || password != "sesame":
			w.Header().Set("WWW-Authenticate", `Basic realm="tests"`)
			w.WriteHeader(http.StatusUnauthorized)
		case !found:
			http.NotFound(w, req)
		default:
			w.Header().Set("Content-Type", kind+"distribution.manifest.v2+json")
			w.Header().Set("Content-Length", strconv.Itoa(len(text)))
			fmt.Fprint(w, text)
		}
	}))
	r.TB.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func TestDockerPullsWithTheCallersLoginAndShowsProgress(t *testing.T) {
	r := open(t, "", "")
	address := r.registry()
	image := address + "/private:1"
	r.contract("container.image = %q\n", image)

	_, err := r.create("task")
	r.contains("the failure without a login", berthtest.Fails(t, err, fault.SandboxUnavailable).Message,
		"the image "+image+" cannot be pulled")
	r.expect("the branches left", gittest.Git(t, r.repo, "branch", "--list", "berth/*"), "")

	settings := gittest.Dir(t)
	gittest.Write(t, settings, map[string]string{
		"config.json": fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`,
			address, base64.StdEncoding.EncodeToString([]byte("me:sesame"))),
	})
	var mu sync.Mutex
	var said []string
	r.Ctx = berth.WithProgress(
		berth.WithEnv(r.Ctx, append(gittest.Env(), "DOCKER_HOST="+r.host, "DOCKER_CONFIG="+settings)), func(
			p api.Progress,
		) {
			mu.Lock()
			defer mu.Unlock()
			said = append(said, p.Message)
		})
	t.Cleanup(func() { r.docker("rmi", "--force", image) })
	r.expect("a command in it", r.Sh(r.workspace("task"), "cat a"), "a")
	mu.Lock()
	defer mu.Unlock()
	if !slices.ContainsFunc(said, func(s string) bool {
		return strings.HasPrefix(s, "pulling "+image+": ") && strings.HasSuffix(s, " MB")
	}) {
		t.Errorf("the progress was %q", said)
	}
}

func TestDockerIsFoundByTheCurrentContextAndThenKept(t *testing.T) {
	r := open(t, "", "")
	settings := gittest.Dir(t)
	r.docker("--config", settings, "context", "create", "tests", "--docker", "host="+r.host)
	gittest.Write(t, settings, map[string]string{"config.json": `{"currentContext": "tests"}`})
	r.Ctx = berth.WithEnv(r.Ctx, append(gittest.Env(), "DOCKER_CONFIG="+settings))
	ws := r.workspace("task")
	berthtest.Must(t, ws.Stop(r.Ctx))

	absent := "unix://" + settings + "/absent.sock"
	r.Ctx = berth.WithEnv(r.Ctx, append(gittest.Env(), "DOCKER_HOST="+absent))
	r.expect("a command after the caller has named another engine", r.Sh(ws, "cat a"), "a")
	_, err := r.create("another")
	r.contains("a new workspace there", berthtest.Fails(t, err, fault.SandboxUnavailable).Message, absent)
}
