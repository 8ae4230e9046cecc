package httpapi

import (
	"errors"
	"io/fs"
	"net/http"
	"os"
	"testing"
)

func TestAServerKeepsNoTreeOfADeletedWorkspace(t *testing.T) {
	r := newSite(t).start()
	for name, query := range map[string]string{"plain": "", "discarded": "?discard=true"} {
		ws := r.create(name)
		status, _, body := r.plain(operator, "DELETE", "/v1/workspaces/"+ws.ID()+query, "")
		if _, err := os.Lstat(ws.Path()); status != http.StatusOK || !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s: %d %s, and its tree gives %v", name, status, body, err)
		}
	}
}
