package readiness_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/need"
)

const counted = `
[[service]]
name = "worker"
run = "echo $$ >> ~/starts; [ ! -f ~/crash ] && exec sleep 600"
health = "kill -0 $(tail -n 1 ~/starts)"
`

func (w *world) service(ws *berth.Workspace) api.Service {
	w.t.Helper()
	return w.Info(ws).Services[0]
}

func TestServiceComesBackAfterACrashAStopAndAnUndo(t *testing.T) {
	w := start(t, counted)
	ws := w.makeReady("a")
	first := w.service(ws).Handle
	w.Sh(ws, "kill -9 $(cat ~/starts)")
	w.eventually("the service runs again", func() bool {
		s := w.service(ws)
		return s.Handle != first && s.State == api.ServiceRunning
	})

	berthtest.Must(t, ws.Stop(w.Ctx))
	equal(t, "stopped", w.service(ws).State, api.ServiceStopped)
	equal(t, "starts before the first command", w.Sh(ws, "touch work; grep -c . ~/starts"), "3")

	_, err := ws.Undo(w.Ctx)
	berthtest.Must(t, err)
	equal(t, "after an undo", w.service(ws).State, api.ServiceRunning)
}

func TestServiceThatKeepsCrashingIsGivenUpUntilTheNextProof(t *testing.T) {
	w := start(t, counted)
	ws := w.makeReady("a")
	w.Sh(ws, "touch ~/crash; kill -9 $(cat ~/starts)")
	w.eventually("it has failed", func() bool { return w.service(ws).State == api.ServiceFailed })
	w.Sh(ws, "rm ~/crash")
	equal(t, "proof", outline(w.ready(ws, api.ReadyRequest{})), "ready: service=0")
}

func get(t *testing.T, url string) string {
	t.Helper()
	resp, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Get(url)
	berthtest.Must(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	berthtest.Must(t, err)
	return string(body)
}

func freePort(t *testing.T) int {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	berthtest.Must(t, err)
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}

func TestTwoWorkspacesWithOneDevPortEachReachTheirOwnServer(t *testing.T) {
	t.Parallel()
	need.Program(t, "python3")
	levels := []string{""}
	if runtime.GOOS == "linux" {
		levels = append(levels, "landlock")
	}
	for _, level := range levels {
		t.Run("level "+level, func(t *testing.T) {
			port := freePort(t)
			w := start(t,
				fmt.Sprintf("[[service]]\nname = 'web'\nrun = 'exec python3 -m http.server --bind 127.0.0.1 $PORT'\n"+
					"port = %d\nport_env = 'WEB_PORT'", port))
			w.setEnv(fmt.Sprint("PORT=", port), fmt.Sprint("WEB_PORT=", port))
			var all []*berth.Workspace
			for _, name := range []string{"a", "b"} {
				ws, err := w.Create(w.Ctx, api.CreateRequest{Dir: w.repo, Name: name, Sandbox: level})
				berthtest.Must(t, err)
				w.Sh(w.mustBeReady(ws), "printf "+name+" > who")
				all = append(all, ws)
			}
			for _, ws := range all {
				equal(t, "from the host", get(t, w.service(ws).URL+"/who"), ws.Name())
				equal(t, "from inside",
					w.Sh(ws,
						`python3 -c "import urllib.request as r; print(r.urlopen('http://127.0.0.1:$WEB_PORT/who').read().decode())"`), ws.Name())
			}
		})
	}
}
