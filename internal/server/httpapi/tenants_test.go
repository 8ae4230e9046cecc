package httpapi

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/need"
	"github.com/berth/berth/internal/protocol/httpwire"
	"github.com/berth/berth/internal/protocol/ops"
)

func TestAnAdminAddsATenantWithNoShellOnTheServer(t *testing.T) {
	r, ctx := newSite(t).start(), t.Context()
	acme := r.as(ops.Admin).Tenant("acme")
	token := got(acme.CreateToken(ctx, api.TokenRequest{Name: "ci", TTLMS: 3_600_000}))(t)
	got(acme.Register(ctx, api.RegisterRequest{Name: "app", Location: r.repo}))(t)
	customer := r.with(token.Secret)
	got(customer.Create(ctx, api.CreateRequest{Dir: "app", Name: "fix"}))(t)
	if q := got(customer.Quota(ctx))(t); q.Tenant != "acme" || q.Used.Workspaces != 1 || q.Used.DiskBytes == 0 {
		t.Errorf("got %+v", q)
	}
	list := got(acme.Tokens(ctx))(t).Tokens
	if len(list) != 1 || list[0].Role != "agent" || list[0].Expires.IsZero() {
		t.Errorf("got %+v", list)
	}

	fails(acme.CreateToken(ctx, api.TokenRequest{Name: "ci"}))(t, fault.Exists)
	fails(acme.CreateToken(ctx, api.TokenRequest{Name: "x", TTLMS: 1 << 62}))(t, fault.Invalid)
	fails(acme.Register(ctx, api.RegisterRequest{Name: "x", Location: "."}))(t, fault.Invalid)
	fails(0, acme.SetQuota(ctx, api.Resources{CPUs: -1}))(t, fault.Invalid)
	fails(r.as(ops.Admin).Tenant("_system").Tokens(ctx))(t, fault.Invalid)
	path := httpwire.Prefix + "/tenants/acme/tokens"
	status, _, body := r.plain(ops.Admin, "POST", path, `{"name": "x"}`, httpwire.IdempotencyHeader, "k")
	if status != http.StatusBadRequest {
		t.Errorf("with an idempotency key: %d %s", status, body)
	}

	must(t, acme.Withdraw(ctx, "app"))
	fails(customer.Create(ctx, api.CreateRequest{Dir: "app", Name: "more"}))(t, fault.NotFound)
	must(t, acme.RevokeToken(ctx, "ci"))
	fails(customer.Quota(ctx))(t, fault.Unauthorized)
}

func follow(t *testing.T, c *client.Client, open chan<- struct{}) error {
	opened := sync.OnceFunc(func() { close(open) })
	defer opened()
	for _, err := range c.Events(t.Context(), api.EventsRequest{Follow: true}) {
		if err != nil {
			return err
		}
		opened()
	}
	return nil
}

func TestRevokingATokenEndsWhatItHasOpenAtEveryReplica(t *testing.T) {
	s, ctx := newSite(t), t.Context()
	owner, other := s.start(), s.start()
	id := owner.create("fix").ID()
	far := got(other.as(agent).Get(ctx, id))(t)
	var open sync.WaitGroup
	following, running := make(chan struct{}), make(chan struct{})
	open.Go(func() { fails(0, follow(t, other.as(agent), following))(t, fault.Unauthorized) })
	open.Go(func() {
		streams := api.Streams{Started: func(api.Process) { close(running) }}
		_, err := far.Exec(ctx, api.ExecRequest{Argv: []string{"sleep", "600"}}, streams)
		fails(0, err)(t, fault.OutcomeUnknown)
	})
	stalled, feed := io.Pipe()
	defer feed.Close()
	go func() { _, _ = far.WriteFile(ctx, api.Upload{Path: "late"}, stalled) }()
	got(io.WriteString(feed, "the start"))(t)
	<-following
	<-running

	admin := owner.as(ops.Admin).Tenant("a")
	must(t, admin.RevokeToken(ctx, "agent"))
	got(admin.CreateToken(ctx, api.TokenRequest{Name: "agent"}))(t) // its name does not bring it back
	open.Wait()
	near := got(owner.as(operator).Get(ctx, id))(t)
	for _, p := range got(near.Processes(ctx))(t).Processes {
		if ended := got(near.Join(ctx, api.JoinRequest{Handle: p.Handle}, api.Streams{}))(t); ended.ExitCode == nil {
			t.Errorf("got %+v", ended)
		}
	}
	fails(near.StatFile(ctx, api.FileRequest{Path: "late"}))(t, fault.NotFound)
}

func TestAStreamEndsWhenItsTokenExpires(t *testing.T) {
	r := newSite(t).start()
	token := got(r.as(ops.Admin).Tenant("a").CreateToken(t.Context(), api.TokenRequest{Name: "brief", TTLMS: 700}))(t)
	err := follow(t, r.with(token.Secret), make(chan struct{}))
	if !fault.Is(err, fault.Unauthorized) || !strings.Contains(err.Error(), "expired") {
		t.Errorf("got %v", err)
	}
}

func TestReplicasThatRaceFillAQuotaExactly(t *testing.T) {
	s, ctx := newSite(t), t.Context()
	replicas := []*replica{s.start(), s.start()}
	must(t, replicas[0].as(ops.Admin).Tenant("a").SetQuota(ctx, api.Resources{Workspaces: 3}))
	var racing sync.WaitGroup
	outcomes := make([]error, 10)
	for i := range outcomes {
		racing.Go(func() {
			_, outcomes[i] = replicas[i%2].as(agent).Create(ctx,
				api.CreateRequest{Dir: "shop", Name: fmt.Sprint("w", i)})
		})
	}
	racing.Wait()
	var made []string
	for i, err := range outcomes {
		if err == nil {
			made = append(made, fmt.Sprint("w", i))
		} else if !fault.Is(err, fault.Limit) || !strings.Contains(err.Error(), "quota of 3 workspaces") {
			t.Error(err)
		}
	}
	if len(made) != 3 {
		t.Fatalf("made %v: %v", made, errors.Join(outcomes...))
	}

	c := replicas[1].as(operator)
	first := got(c.Create(ctx, api.CreateRequest{Dir: "shop", Name: made[0]}))(t) // a repeat needs no room
	fails(first.Fork(ctx, api.ForkRequest{Name: "copy"}))(t, fault.Limit)
	got(first.Remove(ctx, api.RemoveRequest{}))(t)
	replicas[0].create("next")
	fails(0, first.Revive(ctx))(t, fault.Limit)
}

func TestAnUploadOrAWorkspacePastTheDiskQuotaIsRefused(t *testing.T) {
	r, ctx := newSite(t).start(), t.Context()
	w := r.create("fix")
	must(t, r.as(ops.Admin).Tenant("a").SetQuota(ctx, api.Resources{DiskBytes: 2 << 20}))
	noise := func(size int64) io.Reader { return io.LimitReader(rand.Reader, size) }
	got(w.WriteFile(ctx, api.Upload{Path: "small"}, noise(1000)))(t)
	fails(w.WriteFile(ctx, api.Upload{Path: "large", Size: 2 << 20}, noise(2<<20)))(t, fault.Limit)
	fails(w.WriteFile(ctx, api.Upload{Path: "large"}, noise(2<<20)))(t, fault.Limit)
	fails(w.StatFile(ctx, api.FileRequest{Path: "large"}))(t, fault.NotFound)

	must(t, r.as(ops.Admin).Tenant("a").SetQuota(ctx, api.Resources{DiskBytes: 1000}))
	fails(r.as(agent).Create(ctx, api.CreateRequest{Dir: "shop", Name: "more"}))(t, fault.Limit)
	must(t, w.Stop(ctx))
	got(w.Exec(ctx, api.ExecRequest{Argv: []string{"rm", "small"}}, api.Streams{}))(t) // room can still be made
}

func TestACommandThatFillsTheDiskPastTheQuotaIsEnded(t *testing.T) {
	need.Env(t, "BERTH_TEST_LONG")
	r, ctx := newSite(t).start(), t.Context()
	growing, idle := r.create("growing"), r.create("idle")
	must(t, r.as(ops.Admin).Tenant("a").SetQuota(ctx, api.Resources{DiskBytes: 1 << 20}))
	spared := got(idle.Start(ctx, api.ExecRequest{Argv: []string{"sleep", "600"}}))(t)
	const fill = "for i in $(seq 600); do head -c 100000 /dev/urandom >>$TMPDIR/fill; sleep 0.1; done"
	if p := got(growing.Exec(ctx, api.ExecRequest{Argv: []string{"sh", "-c", fill}}, api.Streams{}))(
		t); p.Reason != api.EndQuota {
		t.Errorf("got %+v", p)
	}
	if p := got(idle.Process(ctx, api.ProcessRequest{Handle: spared.Handle}))(t); p.State != api.ProcessRunning {
		t.Errorf("got %+v", p)
	}
}
