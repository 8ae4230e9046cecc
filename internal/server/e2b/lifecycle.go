package e2b

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
)

// defaultTimeout is the one that the SDKs document.
const defaultTimeout = 5 * time.Minute

// seconds is an optional time-out.
type seconds struct {
	value int32
	given bool
}

func (s *seconds) UnmarshalJSON(data []byte) error {
	s.given = true
	return json.Unmarshal(data, &s.value)
}

// withinBounds returns, in milliseconds, as much of a time to live as the operator allows.
func (c *call) withinBounds(ttl time.Duration) int64 {
	return min(ttl, cmp.Or(time.Duration(c.Settings.LastValid().Tasks.MaxTTL), ttl)).Milliseconds()
}

// timeToLive is in milliseconds. It is never zero, which to the library means for ever.
func (c *call) timeToLive(s seconds) (int64, error) {
	switch {
	case !s.given:
		return c.withinBounds(defaultTimeout), nil
	case s.value < 0:
		return 0, fault.New(fault.Invalid, "a time-out cannot be negative; nothing was done")
	}
	return max(int64(s.value)*1000, 1), nil
}

// refuseMemory is for a caller who has chosen that memory be kept. Only npm's SDK, from 2.52
// on, is known to ask for nothing else. The others ask for it at every plain pause.
func (c *call) refuseMemory(asked bool) error {
	var major, minor int
	_, err := fmt.Sscanf(c.r.UserAgent(), "e2b-js-sdk/%d.%d", &major, &minor)
	if asked && err == nil && (major > 2 || major == 2 && minor >= 52) {
		return unsupported("way to keep a sandbox's memory", "leave the mode out, or ask for the filesystem only")
	}
	return nil
}

// connect resumes a sandbox if it is paused. It never shortens the time of one that runs.
func connect(ctx context.Context, c *call) error {
	req, err := decode[struct {
		Timeout seconds `json:"timeout"`
		Memory  bool    `json:"memory"`
	}](c.body)
	if err != nil {
		return err
	}
	ttl, err := c.timeToLive(req.Timeout)
	if err := cmp.Or(err, c.refuseMemory(req.Memory)); err != nil {
		return err
	}
	box, status := c.box, http.StatusOK
	if box.paused() {
		if err := box.resume(ctx, ttl); err != nil {
			return err
		}
		status = http.StatusCreated
	} else if err := box.running(); err != nil {
		return err
	} else {
		ttl = max(ttl, time.Until(box.info.Expires).Milliseconds())
	}
	_, err = box.ws.SetTTL(ctx, api.TTLRequest{TTLMS: ttl, OnExpiry: box.expiry()})
	if err != nil {
		return err
	}
	answer, err := c.connection(ctx, &box.entry)
	if err != nil {
		return err
	}
	return c.reply(status, answer)
}

// resume leaves a sandbox that cannot start paused, and in no danger of being removed.
func (b *sandbox) resume(ctx context.Context, ttl int64) error {
	_, err := b.ws.SetTTL(ctx, api.TTLRequest{TTLMS: ttl, OnExpiry: api.ExpireStop})
	if err != nil {
		return err
	}
	return b.wake(ctx)
}

// wake starts the workspace's sandbox. Any use does, and this one changes no file.
func (b *sandbox) wake(ctx context.Context) error {
	_, err := b.ws.Checkpoint(ctx, api.CheckpointRequest{})
	return err
}

func setTimeout(ctx context.Context, c *call) error {
	req, err := decode[struct {
		Timeout seconds `json:"timeout"`
	}](c.body)
	if err != nil {
		return err
	}
	ttl, err := c.timeToLive(req.Timeout)
	if err := cmp.Or(err, c.box.running()); err != nil {
		return err
	}
	_, err = c.box.ws.SetTTL(ctx, api.TTLRequest{TTLMS: ttl, OnExpiry: c.box.expiry()})
	return c.replyEmpty(err)
}

func pause(ctx context.Context, c *call) error {
	req, err := decode[struct {
		Memory bool `json:"memory"`
	}](c.body)
	if err := cmp.Or(err, c.refuseMemory(req.Memory)); err != nil {
		return err
	}
	if c.box.paused() {
		return errPaused
	}
	// A paused sandbox is kept until it is killed.
	if c.box.info.OnExpiry != api.ExpireStop {
		left := max(time.Until(c.box.info.Expires).Milliseconds(), 1000)
		_, err := c.box.ws.SetTTL(ctx, api.TTLRequest{TTLMS: left, OnExpiry: api.ExpireStop})
		if err != nil {
			return err
		}
	}
	return c.replyEmpty(c.box.ws.Stop(ctx))
}

func kill(ctx context.Context, c *call) error {
	if err := discard(ctx, c.box.ws); err != nil {
		return err
	}
	return c.replyEmpty(c.bury(ctx, c.who.Tenant, c.box.Workspace))
}

// discard removes a sandbox's workspace, whichever of the tenant's tokens made it. What can
// be saved is, but a kill is not refused for what cannot.
func discard(ctx context.Context, ws *berth.Workspace) error {
	ctx = caller.With(ctx, caller.Caller{Env: caller.Env(ctx)})
	_, err := ws.Remove(ctx, api.RemoveRequest{Allow: []string{"dirty", "busy", "mismatched"}, Discard: true})
	return err
}
