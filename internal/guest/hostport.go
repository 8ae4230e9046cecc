package guest

import (
	"context"

	"github.com/berth/berth/internal/protocol/wire"
)

func registerHostPorts(s *wire.Server, o Options) {
	wire.AllowHostPort.Handle(s, func(_ context.Context, port uint16) (wire.None, error) {
		o.Base.AllowPort(port)
		return wire.None{}, nil
	})
}
