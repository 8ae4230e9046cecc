package kubernetes_test

import (
	"testing"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/provider/kubernetes"
)

func TestKubernetesAGuestAdmitsOnlyItsNextOwnerAndEndsIfNoneComes(t *testing.T) {
	r := open(t, kubernetes.Options{}, "")
	dir := gittest.Dir(t)
	provision := func(fence int64, ticket []byte) (*wire.Client, error) {
		instance, err := r.provider.Provision(r.Ctx, provider.Spec{
			Place: provider.Place{Installation: "i", Tenant: "t", Workspace: "w", Fence: fence, Dir: dir},
			Root:  dir + "/work", Home: dir + "/home", Temp: dir + "/tmp", Ticket: ticket,
		})
		if err != nil {
			return nil, err
		}
		return wire.NewClient(instance.Stream)
	}
	first, err := provision(2, nil)
	berthtest.Must(t, err)
	ticket := wire.Ticket{1}
	berthtest.Must(t, first.HandOver(r.Ctx, wire.HandOver{Ticket: ticket, Wait: time.Hour, Parcel: []byte("left")}))

	_, err = provision(1, ticket[:])
	berthtest.Fails(t, err, fault.Fenced)
	_, err = provision(3, []byte("another"))
	berthtest.Fails(t, err, fault.SandboxUnavailable)
	second, err := provision(4, ticket[:])
	berthtest.Must(t, err)
	_, err = provision(4, ticket[:]) // which is spent
	berthtest.Fails(t, err, fault.SandboxUnavailable)
	parcel, err := wire.GuestParcel.Call(r.Ctx, second, wire.None{})
	berthtest.Must(t, err)
	r.expect("the parcel", string(parcel), "left")

	berthtest.Must(t, second.HandOver(r.Ctx, wire.HandOver{Ticket: ticket, Wait: time.Millisecond}))
	r.Kubectl("wait", "pods", "--all", "--for=jsonpath={.status.phase}=Failed", "--timeout=2m")
	_, err = provision(5, ticket[:])
	if !fault.Is(err, fault.NotFound) {
		t.Errorf("a guest that has ended gave %v", err)
	}
}
