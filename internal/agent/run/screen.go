package run

import (
	"context"
	"encoding/json"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/clip"
	"github.com/berth/berth/internal/process"
	"github.com/berth/berth/store"
)

// One item has the screen of the agent that exited last, which may be read long after.
const (
	screenKind, screenName = "agent", "screen"
	maxKeptScreen          = 128 << 10
)

type keptScreen struct {
	Handle string `json:"handle"`
	Text   string `json:"text"`
}

func (t *tracker) screenText() string { return process.Redact(t.terminal.Text(), t.secrets) }

func (t *tracker) keepScreen(ctx context.Context) {
	value, err := json.Marshal(keptScreen{Handle: t.process.Handle(), Text: clip.Tail(t.screenText(), maxKeptScreen)})
	if err == nil {
		item := store.Item{Kind: screenKind, Name: screenName, Value: value}
		err = t.ws.Lease.Apply(ctx, []store.Change{{Item: item}})
	}
	if err != nil {
		caller.Note(ctx, "the agent's last screen could not be kept: %v", err)
	}
}

// LastScreen returns what an agent that has exited left on its terminal, if that is kept.
func LastScreen(ctx context.Context, s store.Store, key store.Key, handle string) (_ api.Screen, found bool, _ error) {
	item, err := s.Item(ctx, key, screenKind, screenName)
	if fault.Is(err, fault.NotFound) {
		return api.Screen{}, false, nil
	} else if err != nil {
		return api.Screen{}, false, err
	}
	var kept keptScreen
	err = json.Unmarshal(item.Value, &kept)
	return api.Screen{Text: kept.Text}, kept.Handle == handle, err
}
