package readiness_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/base/explain"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/dev/need"
)

const secret = "correct-horse-battery"

func TestSecretNeedsBothTheContractAndTheOperator(t *testing.T) {
	w := start(t, "secrets = ['TOKEN']\n[[check]]\nrun = 'echo \"[$TOKEN][$OTHER]\"'")
	w.setEnv("TOKEN="+secret, "OTHER=another-secret")
	ws := w.makeReady("a")
	equal(t, "ungranted", w.proof(ws).Steps[0].Output, "[][]\n")
	equal(t, "withheld", explain.Access(w.Info(ws).Withheld), "the secret TOKEN")

	w.trust(api.TrustRequest{Grant: api.Access{Secrets: []string{"TOKEN", "OTHER"}}})
	equal(t, "a person's command", w.Sh(ws, `echo "[$TOKEN][$OTHER]"`), "["+secret+"][]")
	equal(t, "evidence", w.ready(ws, api.ReadyRequest{}).Steps[0].Output, "[[redacted]][]\n")
	equal(t, "withheld", explain.Access(w.Info(ws).Withheld), "")

	// What one caller brought is kept from a model that another has started.
	w.Sh(ws, `echo "$TOKEN" > ~/leak`)
	w.setEnv()
	session, err := ws.OpenSession(w.Ctx, berth.SessionOptions{})
	berthtest.Must(t, err)
	result, err := session.Call(w.Ctx,
		api.ToolCall{Tool: "Bash", Arguments: json.RawMessage(`{"command": "cat ~/leak; rm ~/leak"}`)})
	berthtest.Must(t, err)
	contains(t, result.Text, "[redacted]")
	berthtest.Must(t, session.Close(w.Ctx))

	w.setEnv("TOKEN=" + secret)
	w.trust(api.TrustRequest{Revoke: true})
	equal(t, "revoked", w.Sh(ws, `echo "[$TOKEN]"`), "[]")

	berthtest.Must(t, ws.Stop(w.Ctx))
	berthtest.Must(t, filepath.WalkDir(w.Home, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(secret)) {
				t.Errorf("%s holds the secret", path)
			}
		}
		return nil
	}))
}

func TestAskingForMoreNeedsTrustAgain(t *testing.T) {
	w := start(t, "secrets = ['ONE']\n[sandbox]\nhosts = ['a.example.com:443']")
	shown := w.trust(api.TrustRequest{})
	gittest.Write(t, w.repo,
		map[string]string{"berth.toml": "secrets = ['ONE', 'TWO']\n[sandbox]\nhosts = ['a.example.com:443']"})
	after := w.trust(api.TrustRequest{Grant: shown.Withheld})
	equal(t, "trusted", after.Trusted, false)
	equal(t, "withheld", explain.Access(after.Withheld), "the secret TWO")

	other, err := w.Trust(w.Ctx,
		api.TrustRequest{Dir: gittest.New(t, map[string]string{"berth.toml": "secrets = ['ONE']"})})
	berthtest.Must(t, err)
	equal(t, "another repository", other.Trusted, false)
	other, err = w.Tenant("other").Trust(w.Ctx, api.TrustRequest{Dir: w.repo})
	berthtest.Must(t, err)
	equal(t, "granted to another tenant", explain.Access(other.Granted), "")
}

func TestPathsAndPortsOpenWithTrustAndCloseWithoutIt(t *testing.T) {
	need.Program(t, "curl")
	server := httptest.NewServer(
		http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "served") }))
	t.Cleanup(server.Close)
	port, home := server.Listener.Addr().(*net.TCPAddr).Port, gittest.Dir(t)
	gittest.Write(t, home, map[string]string{"one/data": "first\n", "two/data": "second\n"})
	berthtest.Must(t, os.Symlink("one", filepath.Join(home, "current")))
	w := start(t, fmt.Sprintf("[sandbox]\nread = ['~/current']\nhost_ports = [%d]", port))
	w.setEnv("HOME=" + home)
	ws := w.makeReady("a")
	reach := func() string {
		return w.Sh(ws, fmt.Sprintf(
			"cat %s/one/data %[1]s/two/data 2>/dev/null || true; curl -s http://127.0.0.1:%d || true", home, port))
	}
	equal(t, "ungranted", reach(), "")
	w.trustAll()
	equal(t, "granted", reach(), "first\nserved")
	equal(t, "by the name that the contract uses", w.Sh(ws, "cat "+home+"/current/data"), "first")

	berthtest.Must(t, os.Remove(filepath.Join(home, "current")))
	berthtest.Must(t, os.Symlink("two", filepath.Join(home, "current")))
	w.ready(ws, api.ReadyRequest{})
	equal(t, "after the link was moved", reach(), "served")
	w.trust(api.TrustRequest{Revoke: true})
	equal(t, "revoked", reach(), "")
}

func TestHostOpensWithTrust(t *testing.T) {
	need.Program(t, "curl")
	server := httptest.NewServer(
		http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "served") }))
	t.Cleanup(server.Close)
	host := server.Listener.Addr().String()
	w := start(t, fmt.Sprintf("[[check]]\nrun = \"curl -fsS --noproxy '' http://%s\"", host))
	ws := w.make("a")
	contains(t, w.proof(ws).Steps[0].Hint, "blocked "+host, "berth.toml")

	gittest.Write(t, w.repo, map[string]string{
		"berth.toml": gittest.Read(t, w.repo, "berth.toml") + "\n[sandbox]\nhosts = ['" + host + "']",
	})
	contains(t, w.ready(ws, api.ReadyRequest{Reload: true}).Steps[0].Hint, "without the host "+host)
	w.trustAll()
	equal(t, "granted", w.ready(ws, api.ReadyRequest{}).Steps[0].Output, "served\n")
}
