package e2b

import (
	"context"
	"strconv"
	"strings"
	"testing"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
)

// bottomless has a directory in each directory.
type bottomless struct{ fileSystem }

func (bottomless) list(context.Context, place) ([]api.File, error) {
	return []api.File{{Name: strings.Repeat("d", 255), Kind: kindDir}}, nil
}

func TestAListingIsBoundedByItsBytes(t *testing.T) {
	var l listing
	err := l.add(t.Context(), bottomless{}, place{absolute: "/"}, 1000)
	if !fault.Is(err, fault.Invalid) {
		t.Errorf("%d entries were listed, and then: %v", len(l.Entries), err)
	}
}

func TestWatchersThatNobodyReadsAreBounded(t *testing.T) {
	var all watchers
	defer all.close()
	add := func(id string) (*watcher, error) {
		w := &watcher{workspace: "w", stop: func() {}}
		return w, all.add(id, w)
	}
	flood := func(yield func(watchMessage, error) bool) {
		event := &fileEvent{Name: strings.Repeat("n", maxPath)}
		for more := true; more; {
			more = yield(watchMessage{Filesystem: event}, nil)
		}
	}
	const last = 2 * maxWatchers
	for i := range last + 1 {
		w, err := add(strconv.Itoa(i))
		if err != nil {
			t.Fatal(err)
		}
		all.gather(w, flood, nil)
	}
	events, _, _ := all.take("w", strconv.Itoa(last))
	if len(all.byID) != maxWatchers || len(events) != maxUnreadBytes/maxPath+1 {
		t.Errorf("%d watchers are kept, the last with %d events", len(all.byID), len(events))
	}
	if _, _, err := all.take("w", strconv.Itoa(last)); !fault.Is(err, fault.Limit) {
		t.Errorf("after its events the watcher says: %v", err)
	}

	for i := range maxWatchers + 1 {
		if _, err := add("live" + strconv.Itoa(i)); (err != nil) != (i == maxWatchers) {
			t.Errorf("adding watcher %d: %v", i, err)
		}
	}
}
