package daemon

import (
	"context"
	"encoding/json"
	"os"
	"strings"

	"github.com/gofrs/flock"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/shellword"
	"github.com/berth/berth/internal/server/access"
	"github.com/berth/berth/internal/state/statedir"
	"github.com/berth/berth/store"
)

// fleetHome identifies the state directory that goes with a database.
type fleetHome struct {
	Path string `json:"path"`
	// Mark is also in the directory's file "fleet".
	Mark string `json:"mark"`
}

// joinFleet refuses a state directory that is not the other replicas'. It has
// their repositories and trees, so every workspace would seem to be missing.
func (s Storage) joinFleet(ctx context.Context) error {
	file := s.state.Join("fleet")
	lock := flock.New(file)
	defer lock.Close()
	if err := lock.Lock(); err != nil {
		return statedir.Unusable(err)
	}
	mark, err := os.ReadFile(file)
	if len(mark) == 0 && err == nil {
		mark = []byte(statedir.NewID())
		err = os.WriteFile(file, mark, 0o600)
	}
	if err != nil {
		return statedir.Unusable(err)
	}
	own := fleetHome{string(s.state), strings.TrimSpace(string(mark))}
	agreed, err := s.agreeOn(ctx, own)
	if err != nil || agreed == own {
		return err
	}
	return fault.New(fault.Invalid,
		"this database goes with another state directory, which its first server had at %s; nothing was started",
		agreed.Path).
		WithHint("give every replica that directory, at that path\nif it is lost, and its workspaces with it: "+
			"echo %s > %s", agreed.Mark, shellword.Quote(agreed.Path+"/fleet"))
}

// agreeOn returns the first proposal that the store has had.
func (s Storage) agreeOn(ctx context.Context, proposal fleetHome) (agreed fleetHome, _ error) {
	const kind, name = "installation", "state"
	value, _ := json.Marshal(proposal) // strings always encode
	first := store.Change{Item: store.Item{Kind: kind, Name: name, Value: value}, Compare: true}
	_, err := s.Apply(ctx, store.Batch{Owner: access.System, Changes: []store.Change{first}})
	if !fault.Is(err, fault.StaleRead) {
		return proposal, err
	}
	item, err := s.Item(ctx, access.System, kind, name)
	if err == nil {
		err = json.Unmarshal(item.Value, &agreed)
	}
	return agreed, err
}
