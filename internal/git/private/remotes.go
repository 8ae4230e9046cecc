package private

import (
	"compress/gzip"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"io"
	"log"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/git"
)

// maxRemoteRequests bounds the gits that one worktree's sandbox has the host run at once.
const maxRemoteRequests = 4

// RemoteAccess decides what git inside may do with the user's remotes, and makes its
// pushes. Worktrees are named by Rel.
type RemoteAccess interface {
	// Trusted reports whether the user lets the host use their credentials for a worktree.
	Trusted(ctx context.Context, rel string) bool
	// Reaches reports whether a command may get to an address by itself, through the
	// proxy at a port of the sandbox's localhost.
	Reaches(proxyPort int, address string) bool
	// Branches lists the branches of a remote that a worktree may update.
	Branches(rel, remote string) []string
	// Writable reports whether any command that is running may change the whole workspace.
	Writable() bool
	// Push returns the commit that was sent, which is a copy of the head if that was signed.
	Push(ctx context.Context, push RemotePush) (sent string, err error)
	// OnHost prepares a context for running programs on the host.
	OnHost(ctx context.Context) context.Context
	// Name is the workspace's.
	Name() string
	Log(ctx context.Context, event api.Event)
}

// remoteServer stands in for a worktree's remotes. It listens inside the sandbox, and
// ends with the guest.
type remoteServer struct {
	worktree git.Worktree
	access   RemoteAccess
	// sandbox may be used only through exclusively.
	sandbox        *sandboxSide
	address, token string
	// caller is that of the last sync, which comes right before each command.
	caller atomic.Pointer[caller.Caller]
	slots  chan struct{}
	// offered has the ids that an isolated sandbox has been told a remote has.
	offered   sync.Map
	announced bool
}

// serveRemotes starts the worktree's remote server if it has a remote.
func (s *sandboxSide) serveRemotes(ctx context.Context) error {
	if s.config.Remotes == nil || len(s.Sources.Remotes) == 0 {
		return nil
	}
	from := caller.From(ctx)
	if s.remotes == nil {
		listener, err := s.config.Guest.Listen(ctx, "tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		s.remotes = &remoteServer{
			worktree: s.Worktree, access: s.config.Remotes, sandbox: s, address: "http://" + listener.Addr().String(),
			token: rand.Text(), slots: make(chan struct{}, maxRemoteRequests),
		}
		s.remotes.caller.Store(&from)
		server := &http.Server{
			Handler: s.remotes.routes(), ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0),
		}
		go func() { _ = server.Serve(listener) }()
	}
	s.remotes.caller.Store(&from)
	if s.remotes.announced {
		return nil
	}
	err := s.installHelper(ctx)
	s.remotes.announced = err == nil
	return err
}

// exclusively keeps syncs out while it uses the private directory's side.
func (s *remoteServer) exclusively(use func(*sandboxSide) error) error {
	s.sandbox.config.syncing.Lock()
	defer s.sandbox.config.syncing.Unlock()
	return use(s.sandbox)
}

// remoteRequest is a request of git inside about one of the user's remotes.
type remoteRequest struct {
	*remoteServer
	http    *http.Request
	body    io.Reader
	remotes git.Remotes
	remote  git.Remote
	trusted bool
}

func (s *remoteServer) routes() http.Handler {
	mux := http.NewServeMux()
	type answer func(*remoteRequest, context.Context, io.Writer) error
	handle := func(pattern string, kind func(*http.Request) string, respond answer) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			// Without a localhost of its own the port is open to the whole machine.
			if subtle.ConstantTimeCompare([]byte(r.Header.Get("Berth-Token")), []byte(s.token)) != 1 {
				http.NotFound(w, r)
				return
			}
			select {
			case s.slots <- struct{}{}:
				defer func() { <-s.slots }()
			case <-r.Context().Done():
				return
			}
			w.Header().Set("Content-Type", "application/x-"+kind(r))
			ctx := s.access.OnHost(caller.With(r.Context(), *s.caller.Load()))
			request, err := s.open(ctx, r)
			if err == nil {
				err = respond(request, ctx, w)
			}
			if err != nil {
				_ = packet(w, "ERR "+forSandbox(err, "berth could not do that; to see why, try it outside the sandbox"))
			}
		})
	}
	advertisement := func(r *http.Request) string { return r.FormValue("service") + "-advertisement" }
	result := func(r *http.Request) string { return path.Base(r.URL.Path) + "-result" }
	handle("GET /{remote}/route/{proxy}/info/refs", advertisement, (*remoteRequest).route)
	handle("GET /{remote}/info/refs", advertisement, (*remoteRequest).advertise)
	handle("POST /{remote}/git-upload-pack", result, (*remoteRequest).uploadPack)
	handle("POST /{remote}/git-receive-pack", result, (*remoteRequest).receivePack)
	return mux
}

// open asks for the user's consent anew, so that taking it back works at once.
func (s *remoteServer) open(ctx context.Context, r *http.Request) (_ *remoteRequest, err error) {
	request := &remoteRequest{remoteServer: s, http: r, body: r.Body, trusted: s.access.Trusted(ctx, s.worktree.Rel)}
	if r.Header.Get("Content-Encoding") == "gzip" {
		request.body, err = gzip.NewReader(r.Body)
		if err != nil {
			return nil, err
		}
	}
	request.remotes, err = s.worktree.Repo.Plain().Remotes(ctx)
	if err != nil {
		return nil, err
	}
	request.remote, err = request.remotes.Named(ctx, r.PathValue("remote"))
	return request, err
}

// forSandbox is what git inside is told of a failure. Only berth's own refusals pass,
// since git's words may have the remote's address, with its credentials.
func forSandbox(err error, otherwise string) string {
	const longest = 16 << 10
	refusals := []fault.Code{
		fault.Denied, fault.Mismatched, fault.Busy, fault.Dirty, fault.MergeConflict, fault.NotFound,
	}
	failure := fault.From(err)
	if _, fromGit := errors.AsType[*git.Error](err); fromGit || !slices.Contains(refusals, failure.Code) {
		return otherwise
	}
	text := strings.TrimSpace(failure.Message + "\n" + failure.Hint)
	return text[:min(len(text), longest)]
}

// route tells the helper where to go, as the name of a ref, since git is its only client.
func (r *remoteRequest) route(_ context.Context, w io.Writer) error {
	proxy, _ := strconv.Atoi(r.http.PathValue("proxy"))
	route := "closed"
	if r.trusted {
		route = "trusted"
	} else if r.access.Reaches(proxy, git.WithoutCredentials(r.remote.URL)) {
		route = "open"
	}
	return packets(w, "# service=git-upload-pack\n", "", strings.Repeat("1", 40)+" refs/"+route+"\x00\n", "")
}

func (r *remoteRequest) advertise(ctx context.Context, w io.Writer) error {
	if r.http.FormValue("service") == "git-receive-pack" {
		return r.advertisePush(ctx, w)
	}
	if !strings.Contains(r.http.Header.Get("Git-Protocol"), "version=2") {
		return fault.New(fault.Denied, "berth speaks only version 2 of git's protocol").
			WithHint("run: git config protocol.version 2")
	}
	return advertiseFetch(w, r.worktree.Repo.Format)
}

// log records a use of the remote. Attributes hold nothing that the sandbox chose.
func (r *remoteRequest) log(ctx context.Context, event string, attrs map[string]string, err error) {
	attrs["repo"], attrs["remote"], attrs["outcome"] = r.worktree.Rel, r.remote.String(), "ok"
	if err != nil {
		attrs["outcome"] = string(fault.From(err).Code)
	}
	r.access.Log(context.WithoutCancel(ctx), api.Event{Type: event, Attrs: attrs})
}

// readLines returns the pkt-lines up to the next flush, without delimiters and newlines.
func readLines(r io.Reader) (lines []string, _ error) {
	const flush, delimiter, header = 0, 1, 4
	r = io.LimitReader(r, maxRequest)
	for {
		var head [header]byte
		if _, err := io.ReadFull(r, head[:]); err != nil {
			return nil, err
		}
		size, err := strconv.ParseUint(string(head[:]), 16, 16)
		switch {
		case err == nil && size == flush:
			return lines, nil
		case err == nil && size == delimiter:
			continue
		case err != nil, size <= header, len(lines) > maxRequest/64:
			return nil, errBadAnswer
		}
		line := make([]byte, size-header)
		if _, err := io.ReadFull(r, line); err != nil {
			return nil, err
		}
		lines = append(lines, strings.TrimSuffix(string(line), "\n"))
	}
}
