package live

import (
	"context"
	"io"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth/berth/internal/config/profile"
	"github.com/berth/berth/internal/workspace/login"
)

const (
	// transcriptDelay lets an agent write down what its hook has just reported.
	transcriptDelay = 2 * time.Second
	// restShare keeps saving to about a twentieth of the time.
	restShare = 20
)

// conversations orders the saving of what agents keep in a home that the host lacks.
type conversations struct {
	saving sync.Mutex
	due    atomic.Bool
	// took is how long the last saving did.
	took atomic.Int64
}

// SaveConversations keeps the agents' conversations from being lost with the sandbox.
// It does nothing where the home is on the host.
func (ws *Workspace) SaveConversations(ctx context.Context) error {
	if ws.Tree.Shared() {
		return nil
	}
	c := &ws.conversations
	c.saving.Lock()
	defer c.saving.Unlock()
	began := time.Now()
	defer func() { c.took.Store(int64(time.Since(began))) }()
	scratch := filepath.Join(ws.Record().Dir.Host(), "conversations")
	return ws.Checkpoints.SaveConversations(ctx, profile.ConversationPaths(), func(out io.Writer, in io.Reader) error {
		return login.ScrubArchive(ctx, out, in, profile.OpencodeDatabase(), scratch)
	})
}

// SaveConversationsSoon is [Workspace.SaveConversations] in the background, for an agent at work.
func (ws *Workspace) SaveConversationsSoon() {
	c := &ws.conversations
	if ws.Tree.Shared() || c.due.Swap(true) {
		return
	}
	time.AfterFunc(max(transcriptDelay, restShare*time.Duration(c.took.Load())), func() {
		c.due.Store(false)
		leave, err := ws.admit()
		if err != nil {
			return // whatever is closing the workspace saves them
		}
		defer leave()
		ws.trySavingConversations(context.Background())
	})
}

func (ws *Workspace) trySavingConversations(ctx context.Context) {
	if err := ws.SaveConversations(ctx); err != nil && !ws.Ended() {
		ws.opts.Logger.Warn("could not save the conversations", "workspace", ws.Record().ID, "error", err)
	}
}
