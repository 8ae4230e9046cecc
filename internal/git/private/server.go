package private

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/tree/gitdir"
	"github.com/berth/berth/internal/tree/index"
)

const (
	// serverConfig is included by the private configuration. It gives the
	// address of the present guest's object server.
	serverConfig = gitdir.Scratch + "/supply"
	// maxRequest is enough to ask for a million objects.
	maxRequest = 96 << 20
)

// objectServer hands git inside the objects that a partial clone or Git LFS has not
// downloaded yet. The sandbox has neither the network nor the credentials for
// that, so the host fetches them, from the repository's own remote only. It
// listens inside the sandbox, and ends with the guest.
type objectServer struct {
	repo git.Repo
	// checkShown is [sandboxSide.checkShown].
	checkShown func(ctx context.Context, ids []string, further ...string) error
	address    string
	// env is that of the last sync, which comes right before each command.
	env       atomic.Pointer[caller.Environ]
	announced bool
	// pushing is as it was announced.
	pushing bool
}

// serveObjects starts the worktree's object server if it needs one. While git inside is
// pushing through the host, Git LFS there is told to upload nothing, for the host does that.
func (s *sandboxSide) serveObjects(ctx context.Context, pushing bool) error {
	pushing = pushing && s.Sources.LFSFilter
	if s.server == nil && s.Sources.LFSFilter {
		if err := s.objects.publishLFSObjects(); err != nil {
			return err
		}
	}
	env := caller.Env(ctx)
	lfs := s.Sources.LFSFilter && isDir(filepath.Join(s.Sources.LFSDir, "objects"))
	if s.server == nil {
		if !s.Sources.Partial && !lfs && !pushing {
			return nil
		}
		listener, err := s.config.Guest.Listen(ctx, "tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		// Without a localhost of its own the port is open to the whole machine.
		secret := "/" + rand.Text()
		s.server = &objectServer{
			repo: s.Repo.Plain(), checkShown: s.checkShown, address: "http://" + listener.Addr().String() + secret,
		}
		s.server.env.Store(&env)
		server := &http.Server{
			Handler: s.server.routes(secret), ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0),
		}
		go func() { _ = server.Serve(listener) }()
	}
	s.server.env.Store(&env)
	if s.server.announced && s.server.pushing == pushing {
		return nil
	}
	var settings []setting
	if s.Sources.Partial {
		settings = append(settings,
			setting{"remote.berth-host.url", s.server.address}, setting{"remote.berth-host.proxy", ""},
			setting{"remote.berth-host.promisor", "true"}, setting{"remote.berth-host.partialclonefilter", "blob:none"},
			setting{"remote.berth-host.skipfetchall", "true"})
	}
	if lfs {
		settings = append(settings, setting{"lfs.url", s.server.address})
		if s.Sources.LFSPushURL != "" {
			settings = append(settings, setting{"lfs.pushurl", s.Sources.LFSPushURL})
		}
	}
	if pushing {
		settings = append(settings, setting{"lfs.pushurl", s.server.address + "/pushing"})
	}
	_, err := s.config.Guest.Files(s.Private).Write(ctx, serverConfig, 0o600, bytes.NewReader(encodeSettings(settings)))
	s.server.announced, s.server.pushing = err == nil, pushing
	return err
}

func (s *objectServer) routes(prefix string) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+prefix+"/info/refs", s.advertise)
	mux.HandleFunc("POST "+prefix+"/git-upload-pack", s.sendObjects)
	mux.HandleFunc("POST "+prefix+"/objects/batch", s.listLFSObjects)
	mux.HandleFunc("POST "+prefix+"/pushing/objects/batch", declineLFSObjects)
	mux.HandleFunc("GET "+prefix+"/large/{id}/{size}", s.sendLFSObject)
	return http.MaxBytesHandler(mux, maxRequest)
}

func (s *objectServer) context(r *http.Request) context.Context {
	return caller.With(r.Context(), caller.Caller{Env: *s.env.Load()})
}

// packet writes a pkt-line of gitprotocol-v2(5); an empty one is a flush.
func packet(w io.Writer, data string) error {
	size := len(data) + 4
	if data == "" {
		size = 0
	}
	_, err := fmt.Fprintf(w, "%04x%s", size, data)
	return err
}

// sideband wraps a pack's bytes in packets.
type sideband struct{ io.Writer }

func (s sideband) Write(p []byte) (int, error) {
	const most = 65515
	for n := 0; n < len(p); n += most {
		if err := packet(s.Writer, "\x01"+string(p[n:min(len(p), n+most)])); err != nil {
			return n, err
		}
	}
	return len(p), nil
}

func (s *objectServer) advertise(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/x-git-upload-pack-advertisement")
	_ = advertiseFetch(w, s.repo.Format)
}

// sendObjects answers with exactly the objects that are wanted, which is all
// that a partial clone asks of a remote. It has no refs to list.
func (s *objectServer) sendObjects(w http.ResponseWriter, r *http.Request) {
	var (
		body io.Reader = r.Body
		data []byte
		err  error
	)
	if r.Header.Get("Content-Encoding") == "gzip" {
		body, err = gzip.NewReader(body)
	}
	if err == nil {
		data, err = io.ReadAll(io.LimitReader(body, maxRequest))
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	var wanted []string
	for line := range strings.SplitSeq(string(data), "\n") {
		if _, id, ok := strings.Cut(line, "want "); ok && index.Format(s.repo.Format).ValidID(id) {
			wanted = append(wanted, id)
		}
	}
	w.Header().Set("Content-Type", "application/x-git-upload-pack-result")
	if len(wanted) > 0 {
		_ = packet(w, "packfile\n")
		ctx := s.context(r)
		err := s.checkShown(ctx, wanted)
		if err == nil { // git fetches the ones that it lacks in one batch
			err = s.repo.Shared().WithLines(wanted...).Stream(ctx, sideband{w}, "pack-objects", "-q", "--stdout")
		}
		if err != nil {
			// Git's own words may have the remote's address, with its credentials.
			_ = packet(w, "\x03berth could not fetch the objects from the repository's remote\n")
		}
	}
	_ = packet(w, "")
}

// lfsObject is an object in Git LFS's batch API.
type lfsObject struct {
	ID            string               `json:"oid"`
	Size          int64                `json:"size"`
	Authenticated bool                 `json:"authenticated"`
	Actions       map[string]lfsAction `json:"actions"`
}

type lfsAction struct {
	Address string `json:"href"`
}

func (s *objectServer) listLFSObjects(w http.ResponseWriter, r *http.Request) {
	var batch struct {
		Operation string      `json:"operation,omitempty"`
		Objects   []lfsObject `json:"objects"`
	}
	w.Header().Set("Content-Type", "application/vnd.git-lfs+json")
	if err := json.NewDecoder(r.Body).Decode(&batch); err != nil || batch.Operation != "download" {
		w.WriteHeader(http.StatusUnprocessableEntity)
		fmt.Fprintln(w, `{"message": "berth only downloads; set lfs.pushurl to upload"}`)
		return
	}
	for i, object := range batch.Objects {
		batch.Objects[i].Authenticated = true
		batch.Objects[i].Actions = map[string]lfsAction{
			"download": {fmt.Sprintf("%s/large/%s/%d", s.address, object.ID, object.Size)},
		}
	}
	batch.Operation = ""
	_ = json.NewEncoder(w).Encode(batch)
}

// declineLFSObjects gives no action for any object, which means that none need be uploaded.
func declineLFSObjects(w http.ResponseWriter, r *http.Request) {
	var batch struct {
		Objects []lfsObject `json:"objects"`
	}
	w.Header().Set("Content-Type", "application/vnd.git-lfs+json")
	if err := json.NewDecoder(r.Body).Decode(&batch); err != nil {
		w.WriteHeader(http.StatusUnprocessableEntity)
	}
	_ = json.NewEncoder(w).Encode(batch)
}

// sendLFSObject has Git LFS on the host expand a pointer, which downloads the
// object if need be. Git LFS inside checks what it gets against the id.
func (s *objectServer) sendLFSObject(w http.ResponseWriter, r *http.Request) {
	id := r.PathValue("id")
	size, err := strconv.ParseUint(r.PathValue("size"), 10, 63)
	if _, ok := lfsPath(id); !ok || err != nil {
		http.NotFound(w, r)
		return
	}
	pointer := fmt.Sprintf("version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %d", id, size)
	w.Header().Set("Content-Type", "application/octet-stream")
	git := s.repo.Shared().WithEnv("GIT_LFS_SKIP_SMUDGE=0").WithLines(pointer)
	_ = git.Stream(s.context(r), w, "lfs", "smudge")
}
