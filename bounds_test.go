package berth_test

import (
	"context"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/provider/local"
)

// limiter is the local provider, but the test says whether limits count as enforced, since
// on a real machine that depends on the account.
type limiter struct {
	provider.Provider
	lacking atomic.Bool
	starts  atomic.Int64
}

func (l *limiter) Provision(ctx context.Context, spec provider.Spec) (provider.Instance, error) {
	l.starts.Add(1)
	limited := spec.Limits != provider.Limits{}
	spec.Limits = provider.Limits{}
	instance, err := l.Provider.Provision(ctx, spec)
	if limited && l.lacking.Load() {
		instance.Lacks = append(instance.Lacks, provider.ResourceLimits)
	}
	return instance, err
}

func startLimited(t *testing.T, config string) (*berthtest.Rig, *limiter) {
	t.Helper()
	t.Parallel()
	home, p := gittest.Dir(t), &limiter{Provider: local.New(local.Options{})}
	gittest.Write(t, home, map[string]string{"config.toml": config})
	return berthtest.Open(t, berth.Options{Home: home, Providers: []provider.Provider{p}}), p
}

func create(r *berthtest.Rig, req api.CreateRequest) *berth.Workspace {
	r.TB.Helper()
	ws, err := r.Create(r.Ctx, req)
	berthtest.Must(r.TB, err)
	return ws
}

func project(t *testing.T) string { return gittest.New(t, map[string]string{"a.txt": "a\n"}) }

func forceRemove(r *berthtest.Rig, ws *berth.Workspace) {
	r.TB.Helper()
	_, err := ws.Remove(r.Ctx, api.RemoveRequest{Allow: []string{"dirty"}})
	berthtest.Must(r.TB, err)
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func runTrue(r *berthtest.Rig, ws *berth.Workspace) error {
	_, err := ws.Exec(r.Ctx, api.ExecRequest{Argv: []string{"true"}}, api.Streams{})
	return err
}

func TestNothingRunsWithoutTheLimitsThatItChoseOrIsCountedWith(t *testing.T) {
	r, p := startLimited(t, "limits.cpus = 1")
	chosen := create(r, api.CreateRequest{Name: "chosen", Empty: true, Limits: api.Limits{CPUs: 2}})
	r.Sh(chosen, "echo work > notes")
	berthtest.Must(t, chosen.Stop(r.Ctx))

	p.lacking.Store(true)
	_, err := r.Create(r.Ctx, api.CreateRequest{Name: "next", Empty: true, Limits: api.Limits{CPUs: 2}})
	berthtest.Fails(t, err, fault.SandboxUnavailable)
	_, err = chosen.Remove(r.Ctx, api.RemoveRequest{})
	berthtest.Fails(t, err, fault.Dirty)
	berthtest.Fails(t, runTrue(r, chosen), fault.SandboxUnavailable)
	forceRemove(r, chosen)

	create(r, api.CreateRequest{Name: "next", Empty: true})
	berthtest.Must(t, r.SetQuota(r.Ctx, api.Resources{CPUs: 8}))
	_, err = r.Create(r.Ctx, api.CreateRequest{Name: "counted", Empty: true})
	berthtest.Fails(t, err, fault.SandboxUnavailable)
}

func TestAStoppedWorkspaceNeedsRoomAlsoAfterARefusedRemoval(t *testing.T) {
	r, _ := startLimited(t, "limits.cpus = 1.5")
	berthtest.Must(t, r.SetQuota(r.Ctx, api.Resources{CPUs: 2}))
	one := create(r, api.CreateRequest{Name: "one", Empty: true})
	r.Sh(one, "echo work > notes")
	_, err := r.Create(r.Ctx, api.CreateRequest{Name: "two", Empty: true})
	equal(t, "refusal", berthtest.Fails(t, err, fault.Limit).Message,
		"the tenant default has a quota of 2 CPUs, with 1.5 in use and 1.5 asked for; two was not started")
	berthtest.Must(t, one.Stop(r.Ctx))
	two := create(r, api.CreateRequest{Name: "two", Empty: true})
	berthtest.Fails(t, runTrue(r, one), fault.Limit)

	_, err = one.Remove(r.Ctx, api.RemoveRequest{})
	berthtest.Fails(t, err, fault.Dirty)
	berthtest.Fails(t, runTrue(r, one), fault.Limit)
	forceRemove(r, two)
	equal(t, "its work", r.Sh(one, "cat notes"), "work")
	equal(t, "its state", r.Info(one).State, api.Active)
}

func TestATokensForkGetsTheBoundsThatItsSourceLacks(t *testing.T) {
	r, _ := startLimited(t, "[tasks]\nmax_cpus = 2\nmax_processes = 100\nmax_ttl = '1h'\n")
	source := create(r, api.CreateRequest{Name: "source", Empty: true, Limits: api.Limits{CPUs: 1}})
	fork, err := source.Fork(caller.With(r.Ctx, caller.Caller{Env: gittest.Env(), Token: "ci"}),
		api.ForkRequest{Name: "fork"})
	berthtest.Must(t, err)
	equal(t, "limits", r.Info(fork).Limits, api.Limits{CPUs: 1, Processes: 100})
	equal(t, "never expires", r.Info(fork).Expires.IsZero(), false)
}

func TestLifetimeStartsNoSandboxForWhatItMustKeep(t *testing.T) {
	r, p := startLimited(t, "[limits]\nlifetime = '1ms'\ncleanup_operations = 1\n")
	for _, ws := range []*berth.Workspace{
		r.New(project(t), "edited"), create(r, api.CreateRequest{Name: "box", Empty: true}),
	} {
		r.Sh(ws, "echo work > a.txt")
		berthtest.Must(t, ws.Stop(r.Ctx))
	}
	before := p.starts.Load()
	done, err := r.GC(r.Ctx)
	berthtest.Must(t, err)
	equal(t, "kept", len(done.Kept), 2)
	equal(t, "starts", p.starts.Load(), before)
}

// clonesAfterGC collects as if the last fetch were long ago, and lists the clones that remain.
func clonesAfterGC(r *berthtest.Rig) []string {
	r.TB.Helper()
	locks, _ := filepath.Glob(filepath.Join(r.Home, "fetched/*/*/.lock"))
	for _, lock := range locks {
		berthtest.Must(r.TB, os.Chtimes(lock, time.Time{}, time.Unix(1, 0)))
	}
	done, err := r.GC(r.Ctx)
	if err != nil || len(done.Kept) > 0 {
		r.TB.Fatal(err, done.Kept)
	}
	return clones(r)
}

func clones(r *berthtest.Rig) []string {
	all, _ := filepath.Glob(filepath.Join(r.Home, "fetched/*/*/[^.]*"))
	return all
}

func TestACloneGoesOnceNothingNeedsIt(t *testing.T) {
	r, _ := startLimited(t, "")
	repo := project(t)
	req := api.CreateRequest{Name: "fix", URL: "file://" + repo}
	ws := create(r, req)
	forceRemove(r, ws)
	equal(t, "with saved work", len(clonesAfterGC(r)), 1)
	berthtest.Must(t, ws.Forget(r.Ctx, api.ForgetRequest{}))
	equal(t, "with none", len(clonesAfterGC(r)), 0)

	ws = create(r, req)
	r.Sh(ws, "echo work > a.txt")
	_, err := ws.Merge(r.Ctx, api.MergeRequest{Message: "Work"})
	berthtest.Must(t, err)
	berthtest.Must(t, ws.Forget(r.Ctx, api.ForgetRequest{Trees: true}))
	equal(t, "with a merge that was not pushed", len(clonesAfterGC(r)), 1)
}

func TestACloneStaysForItsNextWorkspaceAndForAForgottenTree(t *testing.T) {
	r, _ := startLimited(t, "")
	repo := project(t)
	_, err := r.Create(r.Ctx, api.CreateRequest{Name: "fix", URL: "file://" + repo, From: "missing"})
	equal(t, "failed", err != nil, true)
	_, err = r.GC(r.Ctx)
	berthtest.Must(t, err)
	equal(t, "just fetched", len(clones(r)), 1)
	used, err := r.Quota(r.Ctx)
	berthtest.Must(t, err)
	equal(t, "it counts", used.Used.DiskBytes > 0, true)

	ws := create(r, api.CreateRequest{Name: "fix", URL: "file://" + repo})
	berthtest.Must(t, ws.Forget(r.Ctx, api.ForgetRequest{}))
	equal(t, "with a worktree", len(clonesAfterGC(r)), 1)
}

func TestNothingIsFetchedPastAQuota(t *testing.T) {
	r, _ := startLimited(t, "")
	repo := project(t)
	berthtest.Must(t, r.SetQuota(r.Ctx, api.Resources{Workspaces: 1}))
	create(r, api.CreateRequest{Name: "box", Empty: true})
	_, err := r.Create(r.Ctx, api.CreateRequest{Name: "fix", URL: "file://" + repo})
	berthtest.Fails(t, err, fault.Limit)
	equal(t, "clones", len(clones(r)), 0)
}
