package httpwire

import "github.com/berth/berth/api"

// On a process's socket the client's data is stdin, and an empty message its
// EOF. The first byte of the server's data says which stream the rest is.
const (
	Stdout byte = 1
	Stderr byte = 2
)

// InputWindow is how many data messages a client may send ahead of their
// receipts. Within it, a process that reads nothing still gets its signals.
const InputWindow = 8

// ProcessItem is a message on a process's socket. One field is set.
type ProcessItem struct {
	// The server sends Started before any output, and a Receipt for each data
	// message that it has passed on.
	Started *api.Process `json:"started,omitempty"`
	Receipt bool         `json:"receipt,omitempty"`

	// The client sends the rest. CloseStdout says that nobody reads it any more.
	Signal      api.StopMode      `json:"signal,omitempty"`
	Resize      *api.TerminalSize `json:"resize,omitempty"`
	CloseStdout bool              `json:"close_stdout,omitempty"`
}
