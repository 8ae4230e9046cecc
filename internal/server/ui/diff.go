package ui

import (
	"net/http"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/internal/base/clip"
)

// mostPatch is how many bytes of a diff the page is sent.
const mostPatch = 4 << 20

// comparison is a diff with the start of its patch.
type comparison struct {
	api.Diff
	Patch string `json:"patch"`
	// Cut is true when there was more.
	Cut bool `json:"cut"`
}

func compare(r *http.Request, ws *client.Workspace) (comparison, error) {
	q := r.URL.Query()
	var patch head
	diff, err := ws.Diff(r.Context(),
		api.DiffRequest{From: q.Get("from"), To: q.Get("to"), Ignored: q.Get("ignored") == "true"}, &patch)
	if patch.cut {
		patch.kept = clip.TrimEnd(patch.kept)
	}
	return comparison{Diff: diff, Patch: string(patch.kept), Cut: patch.cut}, err
}

// head keeps the first mostPatch bytes that are written to it.
type head struct {
	kept []byte
	cut  bool
}

func (h *head) Write(p []byte) (int, error) {
	room := min(len(p), mostPatch-len(h.kept))
	h.kept, h.cut = append(h.kept, p[:room]...), h.cut || room < len(p)
	return len(p), nil
}
