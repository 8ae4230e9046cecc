package guest

import (
	"context"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/wire"
)

func registerWatch(s *wire.Server, _ Options) {
	wire.FileWatch.Handle(s, func(context.Context, wire.WatchRequest) (wire.None, error) {
		return wire.None{}, fault.New(fault.Unsupported, "a sandbox on macOS cannot watch files").
			WithHint("list the directory from time to time, or use the docker provider")
	})
}
