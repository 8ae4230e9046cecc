package daemon

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	socketName = "sock"
	// withdrawn ends the socket's name while the daemon checks that it can exit.
	withdrawn = ".leaving"
	// maxSocketPath leaves room for the terminator in macOS's 104 bytes.
	maxSocketPath = 103
	shortParent   = "/tmp"
	shortPrefix   = "berth-daemon-"
)

// listen binds the socket in the state directory. Where that path is too long,
// or its file system has no sockets, it takes a new private directory with an
// unguessable name, which no other user can have prepared.
func (d Dir) listen() (*listener, error) {
	if last, err := d.readCard(); err == nil && ownSocket(last.Socket) == nil {
		removeSocket(last.Socket)
	}
	if path := d.file(socketName); len(path) <= maxSocketPath {
		removeSocket(path)
		if l, err := bind(path); err == nil {
			return l, nil
		}
	}
	dir, err := os.MkdirTemp(shortParent, shortPrefix)
	if err != nil {
		return nil, err
	}
	return bind(filepath.Join(dir, socketName))
}

func bind(path string) (*listener, error) {
	l, err := net.ListenUnix("unix", &net.UnixAddr{Name: path, Net: "unix"})
	if err != nil {
		return nil, err
	}
	l.SetUnlinkOnClose(false)
	return &listener{Listener: l, path: path, changed: time.Now()}, os.Chmod(path, 0o600)
}

// removeSocket is best effort: what stays behind refuses connections.
func removeSocket(path string) {
	_ = os.Remove(path)
	_ = os.Remove(path + withdrawn)
	if dir := filepath.Dir(path); strings.HasPrefix(dir, filepath.Join(shortParent, shortPrefix)) {
		_ = os.Remove(dir)
	}
}

// ownSocket keeps the token and the environment from a socket that another
// user put where a dead daemon's once was.
func ownSocket(path string) error {
	dir, err := os.Lstat(filepath.Dir(path))
	if err != nil {
		return err
	}
	stat, ok := dir.Sys().(*syscall.Stat_t)
	if !ok || !dir.IsDir() || int(stat.Uid) != os.Geteuid() || dir.Mode().Perm()&0o022 != 0 {
		return fmt.Errorf("%s is not controlled by this user alone", filepath.Dir(path))
	}
	return nil
}

// listener counts open connections, those that became WebSockets included.
type listener struct {
	net.Listener
	path string

	mu      sync.Mutex
	open    int
	changed time.Time
}

func (l *listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	l.count(+1)
	return countedConn{conn, sync.OnceFunc(func() { l.count(-1) })}, nil
}

func (l *listener) count(delta int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open += delta
	l.changed = time.Now()
}

func (l *listener) clients() (open int, changed time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.open, l.changed
}

type countedConn struct {
	net.Conn
	closed func()
}

func (c countedConn) Close() error {
	c.closed()
	return c.Conn.Close()
}
