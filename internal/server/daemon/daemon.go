// Package daemon runs one server per state directory, on a unix socket. The
// first command that needs it starts it, and it exits when nobody does.
//
// [Serve] is the same server in the foreground, for remote callers.
//
// The daemon's files are in the state directory, which no sandbox can read:
//
//	daemon/life.lock   held by the daemon for as long as it lives
//	daemon/start.lock  held by the one client that is starting it
//	daemon/token       what every request must bear; it outlasts the daemon
//	daemon/card.json   the socket, process, build and confinement of the daemon
//	daemon/log
package daemon

import (
	"encoding/json"
	"os"
	"path/filepath"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/atomicfile"
	"github.com/berth/berth/internal/base/build"
	"github.com/berth/berth/internal/protocol/httpwire"
)

// Dir is a state directory, as an absolute path.
type Dir string

const (
	lifeLock  = "life.lock"
	startLock = "start.lock"
	tokenFile = "token"
	cardFile  = "card.json"
	logFile   = "log"

	statusPath = httpwire.Prefix + "/daemon"
	stopPath   = statusPath + "/stop"
)

func (d Dir) file(name string) string { return filepath.Join(string(d), "daemon", name) }

// card is how a client finds the daemon, and judges it without a round trip.
type card struct {
	PID     int         `json:"pid"`
	Socket  string      `json:"socket"`
	Build   build.Info  `json:"build"`
	Within  confinement `json:"within"`
	Started time.Time   `json:"started"`
}

// Status describes the daemon of a state directory.
type Status struct {
	Running bool      `json:"running"`
	PID     int       `json:"pid"`
	Version string    `json:"version,omitempty"`
	Started time.Time `json:"started,omitzero"`
	Socket  string    `json:"socket,omitempty"`
	State   string    `json:"state_dir"`
	Log     string    `json:"log"`
	// Clients counts the other open connections.
	Clients int `json:"clients"`
	// Busy names the workspaces that have running processes.
	Busy []string `json:"busy,omitempty"`
}

func (d Dir) readCard() (c card, err error) {
	text, err := os.ReadFile(d.file(cardFile))
	if err == nil {
		err = json.Unmarshal(text, &c)
	}
	return c, err
}

func (d Dir) publishCard(c card) error {
	text, err := json.Marshal(c)
	if err != nil {
		return err
	}
	return d.publish(cardFile, text)
}

// publish writes a file so that a reader sees all of it or none.
func (d Dir) publish(name string, content []byte) error {
	return atomicfile.Write(d.file(name), content, atomicfile.Options{Perm: 0o600})
}

func (d Dir) unusable(err error) error {
	if fault.Is(err, fault.Limit) {
		return err
	}
	return fault.New(fault.Invalid, "the state directory %s cannot be used: %w", d, err).
		WithHint("make it writable, or set BERTH_HOME to a directory that is")
}
