package e2b

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
)

const maxForks = 100

// forked is how one fork has ended.
type forked struct {
	Sandbox *connection `json:"sandbox,omitempty"`
	Error   *refusal    `json:"error,omitempty"`
}

func fork(ctx context.Context, c *call) error {
	req, err := decode[struct {
		Timeout seconds `json:"timeout"`
		Count   *int    `json:"count"`
	}](c.body)
	if err != nil {
		return err
	}
	ttl, err := c.timeToLive(req.Timeout)
	if err := cmp.Or(err, c.box.running()); err != nil {
		return err
	}
	count := *cmp.Or(req.Count, new(1))
	if count < 1 || count > maxForks {
		return fault.New(fault.Invalid, "a sandbox cannot be forked %d times at once", count).
			WithHint("ask for 1 to %d", maxForks)
	}
	results, source := make([]forked, count), c.box.ws
	for i := range results {
		ws, made, err := c.forkOnce(ctx, source, ttl)
		if err != nil {
			results[i].Error = &refusal{Code: c.status(err), Message: message(err)}
			continue
		}
		results[i].Sandbox = &made
		// The rest are forks of the first, so that all have the files of one moment.
		if source == c.box.ws {
			source = ws
		}
	}
	return c.reply(http.StatusCreated, results)
}

func (c *call) forkOnce(ctx context.Context, source *berth.Workspace, ttl int64) (*berth.Workspace, connection, error) {
	ws, err := copyOf(ctx, source, api.ForkRequest{Name: randomName("e2b"), TTLMS: ttl, OnExpiry: c.box.expiry()})
	if err != nil {
		return nil, connection{}, err
	}
	made, err := c.register(ctx, ws, c.box.settings)
	if err != nil {
		return nil, made, errors.Join(err, discard(context.WithoutCancel(ctx), ws))
	}
	return ws, made, nil
}

func copyOf(ctx context.Context, source *berth.Workspace, req api.ForkRequest) (*berth.Workspace, error) {
	ws, err := source.Fork(ctx, req)
	if err != nil {
		return nil, err
	}
	return ws, proven(ctx, ws)
}
