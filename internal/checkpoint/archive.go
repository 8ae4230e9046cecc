package checkpoint

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/store"
)

// The kinds of item.
const (
	checkpointKind = "checkpoint"
	intentKind     = "restore"
)

// maxInline is the largest step that is stored in its header. It saves most
// checkpoints a blob, and the waits for the disk that a blob takes.
const maxInline = 2 << 10

// header is a checkpoint as it is stored: add fields, and never change one.
type header struct {
	ID    int64              `json:"id"`
	Kind  api.CheckpointKind `json:"kind"`
	Time  time.Time          `json:"time"`
	Label string             `json:"label,omitempty"`
	Step  string             `json:"step,omitempty"`
	Live  bool               `json:"live,omitempty"`
	// Undid is the checkpoint whose step this one took back.
	Undid int64 `json:"undid,omitempty"`

	States []git.State `json:"states"`
	// Git and Changed say what differs from the checkpoint before. Changed
	// counts only what could be taken back.
	Git     bool `json:"git,omitempty"`
	Changed int  `json:"changed,omitempty"`

	// The step from the checkpoint before is in Inline or in the blob Delta,
	// and has Paths changes.
	Inline []byte       `json:"inline,omitempty"`
	Delta  store.Digest `json:"delta,omitempty"`
	Paths  int          `json:"paths,omitempty"`
	// Afresh means that the step is from the baseline instead, because what
	// came before was found damaged.
	Afresh bool `json:"afresh,omitempty"`
	// Snapshot, in a few checkpoints, is the whole manifest, so that a reader
	// need not replay the steps from the start.
	Snapshot store.Digest `json:"snapshot,omitempty"`
	// Extra is what a full checkpoint holds of the paths that are skipped.
	Extra store.Digest `json:"extra,omitempty"`
	// Followed are the paths inside caches that are held from here on.
	Followed [][]byte `json:"followed,omitempty"`
	// The modification times that changed since the checkpoint before are in
	// Times or in TimesBlob.
	Times     []byte       `json:"times,omitempty"`
	TimesBlob store.Digest `json:"times_blob,omitempty"`
	// Blobs has the stored size of each blob that the above lead to.
	Blobs map[store.Digest]int64 `json:"blobs,omitempty"`

	// Baseline, in the first checkpoint only, is the blob of the baseline and
	// then those that it leads to.
	Baseline []store.Digest `json:"baseline,omitempty"`
}

func (h header) id() string { return strconv.FormatInt(h.ID, 10) }

func (h header) itemName() string { return fmt.Sprintf("%012d", h.ID) }

func (h header) put() (store.Change, error) { return putItem(checkpointKind, h.itemName(), h) }

func putItem[T header | intent | savedFolders | savedConversations](kind, name string, v T) (store.Change, error) {
	value, err := json.Marshal(v)
	return store.Change{Item: store.Item{Kind: kind, Name: name, Value: value}}, err
}

// Archive is a workspace's checkpoints as they are stored. Reading it takes no
// tree, guest or lease.
type Archive struct {
	Store store.Store
	Blobs store.Blobs
	Key   store.Key
}

// headers returns the latest limit checkpoints, or all, oldest first.
func (a Archive) headers(ctx context.Context, limit int) ([]header, error) {
	items, err := a.Store.Items(ctx, store.ItemQuery{Owner: a.Key, Kind: checkpointKind, Reverse: true, Limit: limit})
	headers := make([]header, len(items))
	for i, item := range items {
		if err := json.Unmarshal(item.Value, &headers[len(items)-1-i]); err != nil {
			return nil, fault.New(fault.Damaged, "checkpoint %s cannot be read: %w",
				strings.TrimLeft(item.Name, "0"), err)
		}
	}
	return headers, err
}

// find returns the index of the checkpoint with an id, or else of the latest
// with that label.
func find(history []header, id string) (int, error) {
	id = strings.TrimSpace(id)
	if n, err := strconv.ParseInt(id, 10, 64); err == nil {
		if i := slices.IndexFunc(history, func(h header) bool { return h.ID == n }); i >= 0 {
			return i, nil
		}
	}
	for i, h := range slices.Backward(history) {
		if h.Label == id && id != "" {
			return i, nil
		}
	}
	return 0, fault.New(fault.NotFound, "there is no checkpoint %q", id).
		WithHint("berth log NAME lists the checkpoints")
}

func (a Archive) open(ctx context.Context, d store.Digest) (io.ReadCloser, error) {
	r, err := a.Blobs.Open(ctx, a.Key.Tenant, d)
	return r, missingIsDamage(err, d)
}

// missingIsDamage explains the failure to get a blob that a checkpoint needs.
func missingIsDamage(err error, d store.Digest) error {
	if fault.Is(err, fault.NotFound) {
		return fault.New(fault.Damaged, "blob %s is missing", d)
	}
	return err
}

func (a Archive) copyBlob(ctx context.Context, w io.Writer, d store.Digest) error {
	r, err := a.open(ctx, d)
	if err != nil {
		return err
	}
	defer r.Close()
	_, err = io.Copy(w, r)
	return err
}

func (a Archive) read(ctx context.Context, d store.Digest) (string, error) {
	var data strings.Builder
	err := a.copyBlob(ctx, &data, d)
	return data.String(), err
}

func (a Archive) readChanges(ctx context.Context, d store.Digest) ([]change, error) {
	if d == "" {
		return nil, nil
	}
	data, err := a.read(ctx, d)
	if err != nil {
		return nil, err
	}
	return decodeChanges(data)
}

// write stores a blob and notes it in h.
func (a Archive) write(ctx context.Context, h *header, data []byte) (store.Digest, error) {
	info, err := a.Blobs.Put(ctx, a.Key.Tenant, bytes.NewReader(data))
	h.Blobs[info.Digest] = info.Stored
	return info.Digest, err
}

// step returns what changed between a checkpoint and the one before.
func (a Archive) step(ctx context.Context, h header) ([]change, error) {
	if h.Delta != "" {
		return a.readChanges(ctx, h.Delta)
	}
	return decodeChanges(string(h.Inline))
}

// steps returns what changed over a run of checkpoints.
func (a Archive) steps(ctx context.Context, run []header) (_ []change, err error) {
	steps := make([][]change, len(run))
	for i := 0; i < len(run) && err == nil; i++ {
		steps[i], err = a.step(ctx, run[i])
	}
	return compose(steps), err
}

func (a Archive) setStep(ctx context.Context, h *header, changes []change) (err error) {
	h.Inline, h.Delta, h.Paths, h.Changed = encodeChanges(changes), "", len(changes), 0
	for _, c := range changes {
		if c.restorable() {
			h.Changed++
		}
	}
	if len(h.Inline) > maxInline {
		h.Delta, err = a.write(ctx, h, h.Inline)
		h.Inline = nil
	}
	return err
}

// manifest returns the tree at the end of a history.
func (a Archive) manifest(ctx context.Context, history []header, base *baseline) (m manifest, err error) {
	if base == nil {
		base, err = a.baseline(ctx, history[0].Baseline)
		if err != nil {
			return m, err
		}
	}
	m = manifest{base: base, differs: map[string]version{}}
	for i, h := range slices.Backward(history) {
		// A snapshot is only a short cut, so a damaged one is passed over.
		if all, err := a.readChanges(ctx, h.Snapshot); err == nil && h.Snapshot != "" {
			m.apply(all)
			history = history[i+1:]
			break
		}
		if h.Afresh {
			history = history[i:]
			break
		}
	}
	changes, err := a.steps(ctx, history)
	m.apply(changes)
	return m, err
}
