package daemon

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/build"
	"github.com/berth/berth/internal/protocol/httpwire"
)

// Service is what a daemon serves.
type Service interface {
	// ServeHTTP sees only requests that bore the token.
	http.Handler
	// Busy names the workspaces that have running processes.
	Busy() []string
	// Idle is how long the daemon stays with no client and nothing busy.
	Idle() time.Duration
	// Awaited reports whether a request may come that cannot start a daemon, as a browser's
	// cannot, or a workspace is yet to expire.
	Awaited(ctx context.Context) bool
	// Close waits for the requests under way, whose contexts have ended.
	Close() error
}

const (
	// reportFD is the pipe on which the starter waits: for "ready", or an error.
	reportFD = 3
	ready    = "ready"
	// maxHeader has room for the largest environment that Linux passes to a
	// program by default, in base64.
	maxHeader = 4 << 20
	// drainWait bounds how long an exiting daemon waits for its last answers.
	drainWait = 10 * time.Second
)

type server struct {
	dir      Dir
	card     card
	token    []byte
	listener *listener
	service  Service
	exit     context.CancelCauseFunc
}

// Run is the body of the process that [Launcher] starts. It returns when the
// daemon is told to stop, has been idle for long enough, or has lost its
// state directory.
func Run(ctx context.Context, d Dir, open func(context.Context, *slog.Logger) (Service, error)) error {
	var pipe syscall.Stat_t
	if syscall.Fstat(reportFD, &pipe) != nil || pipe.Mode&syscall.S_IFMT != syscall.S_IFIFO {
		return fault.New(fault.Invalid, "the daemon is started by the commands that need it").
			WithHint("for a server in the foreground, run berth serve")
	}
	syscall.CloseOnExec(reportFD)
	report := os.NewFile(reportFD, "report")
	defer report.Close()
	syscall.Umask(0o022)
	// Handling a signal that the starter ignored also restores it for children.
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	ctx, exit := context.WithCancelCause(ctx)
	defer exit(nil)

	log := slog.New(slog.NewTextHandler(os.Stderr, nil))
	life := flock.New(d.file(lifeLock))
	defer life.Close()
	s := &server{dir: d, exit: exit}
	if err := s.start(ctx, life, func() (Service, error) { return open(ctx, log) }); err != nil {
		return errors.Join(err, json.NewEncoder(report).Encode(fault.From(err)))
	}
	web := &http.Server{
		Handler: s, MaxHeaderBytes: maxHeader, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelError),
		BaseContext: func(net.Listener) context.Context { return ctx },
	}
	go func() { exit(web.Serve(s.listener)) }()
	_, _ = report.WriteString(ready) // a starter that has gone needs no answer
	report.Close()
	log.Info("started", "pid", s.card.PID, "version", s.card.Build.Version)

	s.watch(ctx, life)
	log.Info("leaving", "why", context.Cause(ctx))
	// In a state directory that was made anew, the path may be a successor's.
	if current(life) || s.card.Socket != d.file(socketName) {
		removeSocket(s.card.Socket)
	}
	drain(web)
	return s.service.Close()
}

// drain takes no more requests, and gives those under way time to answer.
func drain(web *http.Server) {
	ctx, cancel := context.WithTimeout(context.Background(), drainWait)
	defer cancel()
	if web.Shutdown(ctx) != nil {
		web.Close()
	}
}

func (s *server) start(ctx context.Context, life *flock.Flock, open func() (Service, error)) (err error) {
	// A client that looks whether the lock is free holds it for a moment.
	wait, cancel := context.WithTimeout(ctx, startWait)
	defer cancel()
	if _, err := life.TryLockContext(wait, pollEvery); err != nil {
		return s.dir.unusable(err)
	}
	s.service, err = open()
	if err != nil {
		return err
	}
	if err := s.announce(); err != nil {
		return errors.Join(s.dir.unusable(err), s.service.Close())
	}
	return nil
}

func (s *server) announce() (err error) {
	if err := os.Chmod(s.dir.file(""), 0o700); err != nil {
		return err
	}
	s.token, err = os.ReadFile(s.dir.file(tokenFile))
	if err != nil || len(s.token) == 0 {
		s.token = []byte(rand.Text())
		if err := s.dir.publish(tokenFile, s.token); err != nil {
			return err
		}
	}
	s.listener, err = s.dir.listen()
	if err != nil {
		return err
	}
	s.card = card{
		PID: os.Getpid(), Socket: s.listener.path, Build: build.Current(), Within: ownConfinement(),
		Started: time.Now(),
	}
	return s.dir.publishCard(s.card)
}

// current reports whether the lock is still the file at its path, which it is
// not once the state directory has been deleted or replaced.
func current(lock *flock.Flock) bool {
	held, err := lock.Stat()
	named, namedErr := os.Stat(lock.Path())
	return err == nil && namedErr == nil && os.SameFile(held, named)
}

// watch returns when it is time to exit.
func (s *server) watch(ctx context.Context, life *flock.Flock) {
	tick := time.NewTicker(min(time.Second, s.service.Idle()))
	defer tick.Stop()
	busy := time.Now()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		_, changed := s.listener.clients()
		idle := min(time.Since(busy), time.Since(changed))
		switch {
		case !current(life):
			s.exit(errors.New("the state directory was deleted"))
		case !s.unused(0):
			busy = time.Now()
		case !s.reachable():
			s.exit(errors.New("the socket was deleted"))
		case idle < s.service.Idle():
		case s.service.Awaited(ctx):
			busy = time.Now()
		case s.withdraw(0):
			s.exit(errors.New("idle"))
		}
	}
}

func (s *server) reachable() bool {
	_, socketErr := os.Lstat(s.card.Socket)
	_, cardErr := os.Lstat(s.dir.file(cardFile))
	return socketErr == nil && cardErr == nil
}

// unused reports whether nothing runs, and at most own connections are open.
func (s *server) unused(own int) bool {
	open, _ := s.listener.clients()
	return open <= own && len(s.service.Busy()) == 0
}

// withdraw takes the socket out of reach if the daemon is still unused once no
// new client can arrive. Otherwise a client that had just connected would be cut
// off, so it puts the socket back.
func (s *server) withdraw(own int) bool {
	const backlogWait = 50 * time.Millisecond // from connect to Accept
	path := s.card.Socket
	if !s.unused(own) || os.Rename(path, path+withdrawn) != nil {
		return false
	}
	time.Sleep(backlogWait)
	return s.unused(own) || os.Rename(path+withdrawn, path) != nil
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	token, _ := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	switch {
	case subtle.ConstantTimeCompare([]byte(token), s.token) != 1:
		httpwire.Fail(w, fault.New(fault.Unauthorized, "the daemon's token is missing or wrong").
			WithHint("it is in %s", s.dir.file(tokenFile)))
	case r.URL.Path == statusPath:
		httpwire.Reply(w, s.status(true))
	case r.URL.Path == stopPath && r.Method == http.MethodPost:
		exiting := !r.URL.Query().Has(ifIdle) || s.withdraw(1)
		httpwire.Reply(w, s.status(!exiting))
		if exiting {
			s.exit(errors.New("told to stop"))
		}
	default:
		s.service.ServeHTTP(w, r)
	}
}

func (s *server) status(running bool) Status {
	open, _ := s.listener.clients()
	return Status{
		Running: running, PID: s.card.PID, Version: s.card.Build.Version, Started: s.card.Started,
		Socket: s.card.Socket, State: string(s.dir), Log: s.dir.file(logFile),
		Clients: open - 1, Busy: s.service.Busy(),
	}
}
