package httpapi

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/server/access"
	"github.com/berth/berth/store"
)

// These tests have what npm's SDK never sends. cmd/berth runs that SDK.

// e2bBox is a sandbox, as one replica serves it.
type e2bBox struct {
	*replica
	ID    string `json:"sandboxID"`
	Token string `json:"envdAccessToken"`
}

func (r *replica) control(method, path, body string, headers ...string) (int, string) {
	r.t.Helper()
	status, _, answer := r.plain("", method, path, body, append(headers, "X-API-Key", r.tokens[agent])...)
	return status, answer
}

func (r *replica) sandbox() e2bBox {
	r.t.Helper()
	box := e2bBox{replica: r}
	status, answer := r.control("POST", "/sandboxes", `{"templateID": "base", "secure": true, "future": null}`)
	if status != 201 {
		r.t.Fatalf("create: %d %s", status, answer)
	}
	must(r.t, json.Unmarshal([]byte(answer), &box))
	return box
}

// workspace is the id without its key.
func (b e2bBox) workspace() string {
	id, _, _ := strings.Cut(b.ID, "0")
	return id
}

func (b e2bBox) post(method, media, body string) string {
	b.t.Helper()
	status, _, answer := b.plain("", "POST", "/"+method, body,
		"Content-Type", media, "E2b-Sandbox-Id", b.ID, "X-Access-Token", b.Token)
	return fmt.Sprint(status, " ", answer)
}

func (b e2bBox) call(method, body string) string { return b.post(method, "application/json", body) }

func (b e2bBox) stream(method, body string) string {
	frame := binary.BigEndian.AppendUint32([]byte{0}, uint32(len(body)))
	return b.post(method, "application/connect+json", string(frame)+body)
}

func (b e2bBox) expect(answer, want string) {
	b.t.Helper()
	if !strings.Contains(answer, want) {
		b.t.Errorf("got %q, want %q in it", answer, want)
	}
}

func (b e2bBox) await(method, body, want string) {
	b.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if answer := b.call(method, body); strings.Contains(answer, want) {
			return
		} else if time.Now().After(deadline) {
			b.t.Fatalf("%s still answers %s", method, answer)
		}
	}
}

func TestE2BRefusesWhatItDoesNotUnderstand(t *testing.T) {
	r := newSite(t).start()
	box := r.sandbox()
	for request, want := range map[string]string{
		`POST /v2/sandboxes {"airGapped": true}`:                         "501",
		`POST /v2/sandboxes {"network": {"blockDNS": true}}`:             "501",
		`POST /v2/sandboxes {"timeout": -1}`:                             "400",
		`POST /v2/sandboxes {"envVars": {"A=B": "c"}}`:                   "400",
		`POST /v2/sandboxes {"timeout": `:                                "400",
		`POST /sandboxes/` + box.ID + `/fork {"count": 101}`:             "400",
		`POST /sandboxes/` + box.ID + `/snapshots {"name": "base"}`:      "400",
		`POST /sandboxes/` + box.ID + `0wrongkey/timeout {"timeout": 1}`: "404",
		`GET /v2/sandboxes?owner=me `:                                    "501",
		`GET /v2/sandboxes?state=lost `:                                  "400",
		`GET /v2/sandboxes?nextToken=x `:                                 "400",
		`POST /v3/templates {}`:                                          "501",
		`GET /volumes `:                                                  "501",
	} {
		parts := strings.SplitN(request, " ", 3)
		_, answer := r.control(parts[0], parts[1], parts[2])
		box.expect(request+" "+answer, `{"code":`+want)
	}
	if list := got(r.as(agent).List(t.Context(), api.ListRequest{}))(t); len(list.Workspaces) != 1 {
		t.Errorf("there are %d workspaces", len(list.Workspaces))
	}
	_, answer := r.control("GET", "/v2/sandboxes", "", "Origin", "https://elsewhere.example.com")
	box.expect(answer, `{"code":403`)

	const start, framed = "process.Process/Start", "application/connect+json"
	box.expect(box.stream(start, `{"process": {"cmd": "true"}, "privileged": true}`), "unimplemented")
	box.expect(box.post(start, "application/connect+proto", ""), "501")
	box.expect(box.post(start, framed, "\x00\x00\x00\x00\x09{}"), "broke off")
	box.expect(box.post(start, framed, "\x00\xff\xff\xff\xff{}"), "larger than")
	box.expect(box.post(start, framed, "\x01\x00\x00\x00\x02{}"), "compressed")

	other := r.sandbox()
	other.Token = box.Token
	box.expect(other.call("process.Process/List", "{}"), "401")
	other.Token = r.tokens[agent]
	box.expect(other.call("process.Process/List", "{}"), "401")
}

func TestE2BSignalsByTagAndPollsAWatcherAtAnyReplica(t *testing.T) {
	s := newSite(t)
	box := s.start().sandbox()
	box.replica = s.start()
	ended := make(chan string, 1)
	go func() {
		ended <- box.stream("process.Process/Start", `{"tag": "job", "process": {"cmd": "sh",
			"args": ["-c", "trap 'exit 7' TERM; touch ready; while :; do sleep 1; done"]}}`)
	}()
	box.await("filesystem.Filesystem/Stat", `{"path": "ready"}`, "FILE_TYPE_FILE")
	box.await("process.Process/SendSignal", `{"process": {"tag": "job"}, "signal": "SIGNAL_SIGTERM"}`, "200")
	box.expect(<-ended, `"exitCode":7`)
	if runtime.GOOS != "linux" {
		return
	}

	watcher := strings.TrimPrefix(box.call("filesystem.Filesystem/CreateWatcher", `{"path": "."}`), "200 ")
	box.call("filesystem.Filesystem/MakeDir", `{"path": "made"}`)
	const poll = "filesystem.Filesystem/GetWatcherEvents"
	box.expect(box.sandbox().call(poll, watcher), "not_found")
	box.await(poll, watcher, `{"name":"made","type":"EVENT_TYPE_CREATE"}`)
	box.expect(box.call(poll, watcher), "200 {}")
	box.expect(box.call("filesystem.Filesystem/RemoveWatcher", watcher), "200 {}")
	box.expect(box.call(poll, watcher), "not_found")
}

func TestE2BForgetsWhatWasKilledOnlyIfTheOperatorAsks(t *testing.T) {
	r := newSite(t).start()
	kept, running, killed, removed, revived := r.sandbox(), r.sandbox(), r.sandbox(), r.sandbox(), r.sandbox()
	workspace := func(box e2bBox) *client.Workspace {
		return got(r.as(operator).Get(t.Context(), box.workspace()))(t)
	}
	r.control("DELETE", "/sandboxes/"+kept.ID, "")
	must(t, r.server.e2b.Sweep(t.Context(), time.Now().AddDate(20, 0, 0)))

	gittest.Write(t, r.home, map[string]string{"config.toml": "e2b.forget_after = '1h'"})
	r.control("DELETE", "/sandboxes/"+killed.ID, "")
	r.control("DELETE", "/sandboxes/"+revived.ID, "")
	must(t, workspace(revived).Revive(t.Context()))
	got(workspace(removed).Remove(t.Context(), api.RemoveRequest{Allow: []string{"dirty"}}))(t)
	removed.expect(removed.call("process.Process/List", "{}"), "502")
	must(t, r.server.e2b.Sweep(t.Context(), time.Now()))
	workspace(killed)

	must(t, r.server.e2b.Sweep(t.Context(), time.Now().Add(2*time.Hour)))
	var left []string
	for _, w := range got(r.as(agent).List(t.Context(), api.ListRequest{Closed: true}))(t).Workspaces {
		left = append(left, w.ID)
	}
	entries := got(r.store.Items(t.Context(), store.ItemQuery{Owner: access.System, Kind: "e2b-sandbox"}))(t)
	want := []string{kept.workspace(), running.workspace(), revived.workspace()}
	if !slices.Equal(left, want) || len(entries) != 1 {
		t.Errorf("the workspaces %s and %d entries are left", left, len(entries))
	}
}
