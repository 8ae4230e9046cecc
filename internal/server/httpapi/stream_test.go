package httpapi

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/protocol/ops"
	"github.com/berth/berth/store"
)

func TestProgressArrivesBeforeTheResultAndOnlyIfAskedFor(t *testing.T) {
	r := newSite(t).start()
	var lines int
	ctx := client.WithProgress(t.Context(), func(api.Progress) { lines++ })
	got(r.as(agent).Create(ctx, api.CreateRequest{Name: "fix", Dir: "shop"}))(t)
	if lines == 0 {
		t.Error("no progress arrived")
	}
	if _, _, body := r.plain(agent, "POST", "/v1/workspaces", `{"name":"two","dir":"shop"}`); !strings.HasPrefix(body,
		`{"name":"two"`) {
		t.Errorf("a plain client got %s", body)
	}
}

func TestADownloadThatFailsHalfWayNeverLooksWhole(t *testing.T) {
	r := newSite(t).start(func(s *Server) {
		half := ops.Download[none, none]{ID: "half", Method: "GET", Path: "/half", Role: reader}
		download(s, half, func(_ *berth.Runtime, _ context.Context, _ none, w io.Writer) (none, error) {
			fmt.Fprint(w, "half")
			return none{}, fault.New(fault.Damaged, "no more")
		})
		bug := ops.Unary[none, none]{ID: "bug", Method: "GET", Path: "/bug", Role: reader}
		unary(s, bug, bare(func(*berth.Runtime, context.Context) error { panic("oops") }))
	})
	if _, _, body := r.plain(reader, "GET", "/v1/half", "", "Accept",
		"application/vnd.berth.frames"); !strings.HasPrefix(body,
		"{\"data\":4}\nhalf{\"error\":{\"code\":\"damaged\"") {
		t.Errorf("frames: %q", body)
	}
	req := got(http.NewRequestWithContext(t.Context(), "GET", r.web.URL+"/v1/half", nil))(t)
	req.Header.Set("Authorization", "Bearer "+r.tokens[reader])
	resp, err := r.web.Client().Do(req)
	must(t, err)
	defer resp.Body.Close()
	if body, err := io.ReadAll(resp.Body); err == nil {
		t.Errorf("bare bytes ended well with %q", body)
	}
	if _, _, body := r.plain(reader, "GET", "/v1/bug", ""); !strings.Contains(body, "outcome_unknown") {
		t.Errorf("a panic gave %s", body)
	}
}

func TestEventsResumeWithNoGapAndNoRepeat(t *testing.T) {
	r := newSite(t).start()
	r.create("one")
	var followed, all []int64
	for event, err := range r.as(reader).Events(t.Context(), api.EventsRequest{Follow: true}) {
		must(t, err)
		followed = append(followed, event.Seq)
		if len(followed) == 1 {
			r.web.CloseClientConnections()
			r.create("two")
		}
		if event.Name == "two" {
			break
		}
	}
	for event, err := range r.as(reader).Events(t.Context(), api.EventsRequest{}) {
		must(t, err)
		all = append(all, event.Seq)
	}
	if !slices.Equal(followed, all[:len(followed)]) {
		t.Errorf("followed %v of %v", followed, all)
	}
	_, header, body := r.plain(reader, "GET", "/v1/events", "", "Last-Event-ID", fmt.Sprint(all[0]))
	if header.Get("Content-Type") != eventStream ||
		!strings.HasPrefix(strings.TrimLeft(body, ":\n"), fmt.Sprintf("id: %d\ndata: {", all[1])) {
		t.Errorf("server-sent events after %d:\n%s", all[0], body)
	}
}

func TestAnUploadIsAppliedOnlyOnceVerified(t *testing.T) {
	r, ctx := newSite(t).start(), t.Context()
	ws := r.create("fix")
	outside := gittest.Dir(t)
	must(t, os.Symlink(outside, filepath.Join(ws.Path(), "out")))
	huge := declare("README", "")
	huge.Size = got(ws.Capabilities(ctx))(t).MaxUpload + 1
	for _, c := range []struct {
		declared api.Upload
		sent     string
		code     fault.Code
	}{
		{declare("README", "right"), "wrong", fault.Invalid},
		{declare("README", "right"), "righ", fault.Invalid},
		{declare("new/README", "right"), "right!", fault.Invalid},
		{api.Upload{Path: "README", Size: 1}, "xy", fault.Invalid},
		{api.Upload{Path: "README", SHA256: "abc"}, "x", fault.Invalid},
		{declare(".git", "x"), "x", fault.Invalid},
		{declare("../x", "x"), "x", fault.PathEscape},
		{declare("out/x", "x"), "x", fault.PathEscape},
		{huge, "", fault.Limit},
	} {
		fails(ws.WriteFile(ctx, c.declared, strings.NewReader(c.sent)))(t, c.code)
	}
	var names []string
	for _, file := range got(ws.ListFiles(ctx, api.FileRequest{}))(t).Files {
		names = append(names, file.Name+":"+file.Kind)
	}
	if leaked, _ := os.ReadDir(outside); gittest.Read(t, ws.Path(), "README") != "hello\n" || len(leaked) > 0 ||
		!slices.Equal(names, []string{".git:file", "README:file", "out:symlink"}) {
		t.Fatalf("a refused upload left %v and %v", names, leaked)
	}

	const name = "dir/a b&c%2e.bin"
	content := strings.Repeat("\x00\xff\r\n{}", 300_000)
	upload := declare(name, content)
	upload.Mode = 0o750
	var back bytes.Buffer
	got(ws.WriteFile(ctx, upload, strings.NewReader(content)))(t)
	if file := got(ws.ReadFile(ctx, api.FileRequest{Path: name}, &back))(t); back.String() != content ||
		file.Mode != 0o750 {
		t.Errorf("read back %d bytes as %+v", back.Len(), file)
	}
	fails(ws.ReadFile(ctx, api.FileRequest{Path: "out/x"}, &back))(t, fault.PathEscape)
	fails(ws.ReadFile(ctx, api.FileRequest{Path: "none"}, &back))(t, fault.NotFound)
}

func TestARepeatWithTheSameKeyDoesNothingAgain(t *testing.T) {
	r := newSite(t).start()
	ws, keyed := r.create("fix"), client.WithIdempotencyKey(t.Context(), "k1")
	start := api.ExecRequest{Argv: []string{"true"}}
	first := got(ws.Start(keyed, start))(t)
	r.stop()
	ws = got(r.start().as(agent).Get(t.Context(), ws.ID()))(t)
	if again := got(ws.Start(keyed, start))(t); again.Handle != first.Handle {
		t.Errorf("it ran as %s and again as %s", first.Handle, again.Handle)
	}
	fails(ws.Start(keyed, api.ExecRequest{Argv: []string{"false"}}))(t, fault.Invalid)
}

func TestAnyReplicaTakesAnyRequest(t *testing.T) {
	s, ctx := newSite(t), t.Context()
	owner, other := s.start(), s.start()
	id := owner.create("fix").ID()
	ws := other.create("fix")
	if ws.ID() != id {
		t.Fatal("repeating the create at another replica made another workspace")
	}
	got(ws.WriteFile(ctx, declare("a", "through"), strings.NewReader("through")))(t)
	cat := func() string {
		var out strings.Builder
		got(ws.Exec(ctx, api.ExecRequest{Argv: []string{"cat", "a", "-"}},
			api.Streams{Stdin: strings.NewReader("!"), Stdout: &out}))(t)
		return out.String()
	}
	holder := func() string { return got(s.store.Get(ctx, store.Key{Tenant: "a", ID: id}))(t).Lease.Holder.Address }
	if out := cat(); out != "through!" || holder() != owner.web.URL {
		t.Fatalf("got %q, with the lease at %s", out, holder())
	}
	owner.stop()
	if out := cat(); out != "through!" || holder() != other.web.URL {
		t.Fatalf("after the owner left got %q, with the lease at %s", out, holder())
	}
}
