package guest

import (
	"context"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/wire"
)

func registerLoad(s *wire.Server, _ string, _ *reaper) {
	wire.ProcessLoad.Handle(s, func(context.Context, wire.None) (api.Load, error) {
		return api.Load{}, fault.New(fault.Unsupported, "a sandbox on macOS cannot measure its load").
			WithHint("use Activity Monitor, or the docker provider")
	})
}
