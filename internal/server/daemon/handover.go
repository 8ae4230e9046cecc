package daemon

import (
	"context"
	"log/slog"
	"time"

	"github.com/berth/berth"
)

// takeOverEvery is about how long a running sandbox stays without an owner, and so without
// a network, when nobody asks for it.
const takeOverEvery = time.Second

// takeOverRegularly takes over what other replicas leave, until the context ends.
func takeOverRegularly(ctx context.Context, rt *berth.Runtime, log *slog.Logger) {
	for tick := time.Tick(takeOverEvery); ; {
		if err := rt.TakeOver(ctx); err != nil && ctx.Err() == nil {
			log.Warn("background work failed", "work", "take over running sandboxes", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
	}
}

func runtimeOf(opened Service) *berth.Runtime { return opened.(service).Runtime }
