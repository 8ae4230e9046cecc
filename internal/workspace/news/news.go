// Package news keeps word of what an undo, a restore or a sync has changed under a
// workspace's agents, until each has been told.
//
// It is a file beside the tree, so that it outlasts a stop and a restart, and a tool
// that only looks can read it with no sandbox.
package news

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/base/atomicfile"
	"github.com/berth/berth/internal/state/record"
)

const (
	// maxChanges are kept. An agent that has missed older ones gets them as one.
	maxChanges = 5
	maxFiles   = 100
)

// Cause is the operation that made a change.
type Cause string

// The causes.
const (
	Undo    Cause = "undo"
	Restore Cause = "restore"
	Sync    Cause = "sync"
	// Earlier stands for the changes that are too old to be kept one by one.
	Earlier Cause = "earlier"
)

// Change is stored: add fields, and never change one.
type Change struct {
	Time  time.Time `json:"time"`
	Cause Cause     `json:"cause"`
	// By is the session that asked for it, if one did.
	By string `json:"by,omitempty"`
	// Checkpoint is the id of the one that was restored or undone, and Label its label.
	Checkpoint string `json:"checkpoint,omitempty"`
	Label      string `json:"label,omitempty"`
	// Files are some of the paths that changed, and More counts the rest.
	Files         []string          `json:"files,omitempty"`
	More          int               `json:"more,omitempty"`
	Git           bool              `json:"git,omitempty"`
	Conflicts     []string          `json:"conflicts,omitempty"`
	Ended         []api.EndedWriter `json:"ended,omitempty"`
	OutdatedSetup []string          `json:"outdated_setup,omitempty"`
}

// Of describes an undo or a restore.
func Of(cause Cause, done api.Restoration) Change {
	result := done.Checkpoint
	c := Change{
		Cause: cause, Checkpoint: done.Target.ID, Label: done.Target.Label,
		More: max(0, result.Changed-len(result.Files)), Git: result.Git, Ended: done.Ended,
	}
	for _, f := range result.Files {
		c.Files = append(c.Files, strings.TrimSuffix(f.Path, "/"))
	}
	return c
}

func file(dir record.Dir) string { return filepath.Join(dir.Host(), "news") }

// read takes a file that cannot be read for one with no changes.
func read(dir record.Dir) (changes []Change) {
	data, err := os.ReadFile(file(dir))
	if err != nil || json.Unmarshal(data, &changes) != nil {
		return nil
	}
	return changes
}

// Post adds a change. Only one call may be under way for a workspace.
func Post(dir record.Dir, c Change) error {
	c.Time, c.More = time.Now(), c.More+max(0, len(c.Files)-maxFiles)
	c.Files, c.Conflicts = c.Files[:min(len(c.Files), maxFiles)], c.Conflicts[:min(len(c.Conflicts), maxFiles)]
	changes := append(read(dir), c)
	if old := len(changes) - maxChanges; old > 0 {
		changes = slices.Replace(changes, 0, old+1, Change{Time: changes[old].Time, Cause: Earlier})
	}
	data, err := json.Marshal(changes)
	if err != nil {
		return err
	}
	return atomicfile.Write(file(dir), data, atomicfile.Options{Perm: 0o600})
}

// Reader gives one session each change once. It is safe for concurrent use.
type Reader struct {
	session, journal string

	mu   sync.Mutex
	told time.Time
}

// NewReader starts from now. A session that has a journal of the files it has seen goes
// on from where its last reader was, which is noted beside that.
func NewReader(session, journal string) *Reader {
	r := &Reader{session: session, journal: journal, told: time.Now()}
	if journal == "" {
		return r
	}
	text, _ := os.ReadFile(journal + ".told")
	if told, err := time.Parse(time.RFC3339Nano, string(text)); err == nil {
		r.told = told
	} else {
		r.save()
	}
	return r
}

// Rewind has the changes since a time told, for an agent that resumes a conversation.
func (r *Reader) Rewind(since time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.told = since
}

// Next returns the changes that others have made since the last call.
func (r *Reader) Next(dir record.Dir) []Change {
	r.mu.Lock()
	defer r.mu.Unlock()
	changes := slices.DeleteFunc(read(dir), func(c Change) bool { return !c.Time.After(r.told) })
	if len(changes) == 0 {
		return nil
	}
	r.told = changes[len(changes)-1].Time
	r.save()
	return slices.DeleteFunc(changes, func(c Change) bool { return c.By == r.session })
}

// save can fail, and then the next reader repeats a change or starts from its own beginning.
func (r *Reader) save() {
	if r.journal != "" {
		_ = os.Mkdir(filepath.Dir(r.journal), 0o700)
		_ = os.WriteFile(r.journal+".told", []byte(r.told.Format(time.RFC3339Nano)), 0o600)
	}
}
