package wire_test

import (
	"context"
	"testing"

	"github.com/berth/berth/internal/protocol/wire"
)

func versionWith[Request any](name string) string {
	s := &wire.Server{}
	wire.Method[[]*Request, wire.None](name).Handle(s, func(context.Context, []*Request) (wire.None, error) {
		return wire.None{}, nil
	})
	return s.Version()
}

func TestTheVersionFollowsEveryMethodAndField(t *testing.T) {
	versions := map[string]bool{
		versionWith[struct{ A int }]("m"): true, versionWith[struct{ A int }]("n"): true,
		versionWith[struct{ B int }]("m"): true, versionWith[struct{ A string }]("m"): true,
		versionWith[struct{ A, B int }]("m"): true,
	}
	if len(versions) != 5 || !versions[versionWith[struct{ A int }]("m")] {
		t.Errorf("got %v", versions)
	}
}
