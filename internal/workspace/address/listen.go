package address

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/atomicfile"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/network/ingress"
)

const (
	// portFile, in the state directory, has the port that was chosen.
	portFile = "url-port"
	// Ports are chosen below those that systems give to outgoing connections.
	firstPort, portCount = 20000, 10000
	portTries            = 100
)

// listener is where the lasting URLs are served.
type listener struct {
	// current is the port of the URLs that are given out; zero before there is one.
	current atomic.Int32

	mu sync.Mutex
	// servers are by port. One that has been replaced goes on serving its open pages.
	servers map[int]*http.Server
}

func (l *listener) port() int { return int(l.current.Load()) }

func (l *listener) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, web := range l.servers {
		_ = web.Close()
	}
}

// Listen serves the lasting URLs on their port. While another program has that, it
// serves them on another, and each call tries to get it back.
func (g *Gateway) Listen(ctx context.Context) error {
	l := &g.listener
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := g.life.Err(); err != nil {
		return err
	}
	file := g.m.State.Join(portFile)
	wanted := cmp.Or(int(g.m.Settings.LastValid().URLs.Port), readPort(file))
	var err error
	if wanted != 0 {
		if err = g.serveOn(wanted); err == nil {
			return nil
		}
	}
	// Each user starts from a port of their own, so that one who is away keeps theirs.
	start := int(crc32.ChecksumIEEE(fmt.Append(nil, os.Geteuid(), file)) % portCount)
	for i := 0; i < portTries && l.port() == 0; i++ {
		err = cmp.Or(err, g.serveOn(firstPort+(start+i)%portCount))
	}
	switch {
	case l.port() == 0:
		return fault.New(fault.Busy, "no port is free for URLs: %w", err).
			WithHint("name one with port under [urls] in config.toml")
	case wanted == 0:
		return atomicfile.Write(file, fmt.Appendln(nil, l.port()), atomicfile.Options{Perm: 0o600})
	}
	caller.Note(ctx, "URLs have port %d for now, because their own is not free (%v); do not open the old ones. "+
		"berth url takes it back once it is; to move for good, set port under [urls] in config.toml", l.port(), err)
	return nil
}

// readPort returns zero for a file that is missing or has no port.
func readPort(file string) int {
	text, _ := os.ReadFile(file)
	port, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 16)
	if err != nil {
		return 0
	}
	return int(port)
}

type admittedKey struct{}

// serveOn needs the listener's mutex.
func (g *Gateway) serveOn(port int) error {
	l := &g.listener
	if l.servers[port] == nil {
		sockets, err := listenOnBoth(port)
		if err != nil {
			return err
		}
		g.m.Guard.Close(port)
		web := &http.Server{
			Handler: http.HandlerFunc(g.serveLasting), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute,
			ErrorLog:    slog.NewLogLogger(g.m.Logger.Handler(), slog.LevelWarn),
			BaseContext: func(net.Listener) context.Context { return g.life },
			ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
				return context.WithValue(ctx, admittedKey{},
					sync.OnceValue(func() bool { return g.m.Guard.Admits(conn) }))
			},
		}
		for _, socket := range sockets {
			go web.Serve(socket) //nolint:errcheck // it ends when it is closed
			context.AfterFunc(g.life, func() { _ = socket.Close() })
		}
		if l.servers == nil {
			l.servers = map[int]*http.Server{}
		}
		l.servers[port] = web
	}
	l.current.Store(int32(port))
	return nil
}

// listenOnBoth takes a port for IPv4 and IPv6, or not at all. A browser may try either,
// and would otherwise talk to whoever has the other.
func listenOnBoth(port int) ([]net.Listener, error) {
	four, err := net.Listen("tcp4", "127.0.0.1:"+strconv.Itoa(port))
	if err != nil {
		return nil, err
	}
	six, err := net.Listen("tcp6", "[::1]:"+strconv.Itoa(port))
	switch {
	case err == nil:
		return []net.Listener{four, six}, nil
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, errors.Join(err, four.Close())
	}
	return []net.Listener{four}, nil // there is no IPv6
}

func (g *Gateway) serveLasting(w http.ResponseWriter, r *http.Request) {
	if admitted := r.Context().Value(admittedKey{}).(func() bool); !admitted() {
		w.Header().Set("Connection", "close")
		ingress.Fail(w, ingress.Refuse(http.StatusForbidden,
			"Only the programs of the user who runs berth may connect here, and none from a sandbox."), false)
		return
	}
	unknown := ingress.Refuse(http.StatusNotFound, "No workspace has this address. berth show NAME lists those of one.")
	first, site, _ := strings.Cut(ingress.Hostname(r.Host), ".")
	target, err := g.workspaceAt(r.Context(), site)
	at, known := endpointAt(target.Contract.Services, first)
	if fault.Is(err, fault.NotFound) || err == nil && !known {
		err = unknown
	}
	// Before any other answer, so that a page cannot learn which names exist.
	if !ingress.Admit(w, r, site, err == nil && g.m.Live(target.Key) != nil) {
		return
	}
	if err != nil {
		ingress.Fail(w, err, false)
		return
	}
	g.proxy.Serve(w, r, ingress.Route{Site: site, Reach: g.reach(target.Key, at)})
}
