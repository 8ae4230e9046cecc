package hosted

import (
	"cmp"
	"context"
	"encoding/json"
	"sync"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/protocol/duplex"
	"github.com/berth/berth/internal/protocol/sessionwire"
	"github.com/berth/berth/tool"
)

// toolset stands for the tools that the client has built for one session. As a
// resource of that session, it closes their resources when the library would.
type toolset struct {
	peer *duplex.Peer
	// ours is its handle here, and theirs the one in the client.
	ours, theirs duplex.Handle

	mu sync.Mutex
	// lasting has the bindings that work outside a call, if any tool was given them.
	lasting tool.Bindings
}

func (t *toolset) add(b tool.Bindings) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lasting.Delegate = cmp.Or(t.lasting.Delegate, b.Delegate)
	t.lasting.Activity = b.Activity
}

func (t *toolset) Close() error {
	ctx := t.peer.Life()
	_, err := sessionwire.CloseTools.Call(ctx, t.peer, t.theirs)
	_ = t.peer.Drop(ctx, t.ours) // there is nothing to release
	if ctx.Err() != nil {
		return nil // the client closes its own when the socket ends
	}
	return err
}

// lasting returns the bindings that a toolset can use outside a call.
func (h *host) lasting(which duplex.Handle) (_ tool.Bindings, err error) {
	t := h.rootTools
	if which != sessionwire.Root {
		t, err = duplex.Held[*toolset](h.peer, which)
	}
	if err != nil {
		return tool.Bindings{}, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.lasting, nil
}

func (h *host) openToolset(ctx context.Context) (_ *toolset, err error) {
	t := &toolset{peer: h.peer}
	t.ours, err = duplex.Hold(h.peer, t, nil)
	if err != nil {
		return nil, err
	}
	t.theirs, err = sessionwire.OpenTools.Call(ctx, h.peer, t.ours)
	if err != nil {
		_ = h.peer.Drop(ctx, t.ours) // there is nothing to release
	}
	return t, err
}

func (h *host) define(declared api.CustomTool) tool.Definition {
	return tool.Declared(declared, func(b tool.Bindings) ([]tool.Tool, error) {
		root := !h.opened.Load()
		if root {
			h.rootTools.add(b)
		}
		t := remoteTool{declared: declared, bindings: b}
		t.toolset = tool.Resource(b, "the client's tools", func(ctx context.Context, _ string) (*toolset, error) {
			if root {
				return h.rootTools, nil
			}
			return h.openToolset(ctx)
		})
		if declared.Witness {
			return []tool.Tool{remoteWitness{t}}, nil
		}
		return []tool.Tool{t}, nil
	})
}

// remoteTool is a tool whose code is the client's.
type remoteTool struct {
	declared api.CustomTool
	bindings tool.Bindings
	toolset  func(context.Context) (*toolset, error)
}

func (t remoteTool) Spec() tool.Spec { return t.declared.Tool }

func (t remoteTool) Hints() api.ToolHints { return t.declared.Hints }

func (t remoteTool) Sequential() bool { return t.declared.Sequential }

// enter returns the context in which the client can use the tool's bindings.
func (t remoteTool) enter(ctx context.Context) (context.Context, *toolset, error) {
	set, err := t.toolset(ctx)
	if err != nil {
		return nil, nil, err
	}
	set.add(t.bindings)
	return context.WithValue(ctx, stageKey{}, stage{ctx, t.bindings}), set, nil
}

func (t remoteTool) Prepare(ctx context.Context, arguments json.RawMessage) (tool.Plan, error) {
	ctx, set, err := t.enter(ctx)
	if err != nil {
		return tool.Plan{}, err
	}
	got, err := sessionwire.Prepare.Call(ctx, set.peer, sessionwire.Preparation{
		Tools: set.theirs, Tool: t.declared.Name, Call: tool.Current(ctx).Ref(), Arguments: sessionwire.Text(arguments),
	})
	plan := tool.Plan{Requires: got.Requires, Identity: got.Identity, Summary: got.Summary}
	if err != nil {
		return plan, err
	}
	// The client drops a plan as it runs it. One that the gate refuses has to be released.
	keep := context.AfterFunc(ctx, func() { _ = set.peer.Release(got.Handle) })
	plan.Run = func(ctx context.Context) (tool.Result, error) {
		ctx, _, err := t.enter(ctx)
		if err != nil {
			return tool.Result{}, err
		}
		if !keep() {
			return tool.Result{}, context.Canceled
		}
		return sessionwire.Run.Call(ctx, set.peer, got.Handle)
	}
	return plan, nil
}

type remoteWitness struct{ remoteTool }

func (t remoteWitness) Recheck(ctx context.Context, token string) error {
	ctx, set, err := t.enter(ctx)
	if err != nil {
		return err
	}
	evidence := api.Evidence{Tool: t.declared.Name, Token: token}
	_, err = sessionwire.Witness.Call(ctx, set.peer, sessionwire.Testimony{Tools: set.theirs, Evidence: evidence})
	return err
}
