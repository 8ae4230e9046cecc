package live_test

import (
	"io"
	"strings"
	"testing"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/berthtest"
)

func TestAStoppedWorkspaceWhoseFilesAreElsewhereIsReadFromItsCheckpoint(t *testing.T) {
	r := openRemote(t, false, "")
	ws := r.New(r.repo, "fix")
	r.Sh(ws,
		"echo changed > a; echo new > dir/c; ln -s ../dir dir/same; ln -s ../.. dir/out; ln -s /etc dir/root; rm caf*")
	berthtest.Must(t, ws.Stop(r.Ctx))

	for name, want := range map[string]string{
		"a": "changed\n", "dir/b": "b\n", "dir/same/c": "new\n", ws.Path() + "/a": "changed\n",
	} {
		var content strings.Builder
		if _, err := ws.ReadFile(r.Ctx, api.FileRequest{Path: name}, &content); content.String() != want {
			t.Errorf("%s has %q, %v", name, content.String(), err)
		}
	}
	for name, code := range map[string]fault.Code{
		"dir/out/a": fault.PathEscape, "dir/root/passwd": fault.PathEscape, "../a": fault.PathEscape,
		"caf\xe9": fault.NotFound, "dir": fault.Invalid,
	} {
		if _, err := ws.ReadFile(r.Ctx, api.FileRequest{Path: name}, io.Discard); !fault.Is(err, code) {
			t.Errorf("%s gave %v, want %s", name, err, code)
		}
	}
	list, err := ws.ListFiles(r.Ctx, api.FileRequest{})
	var names []string
	for _, file := range list.Files {
		names = append(names, file.Name+":"+file.Kind)
	}
	if got := strings.Join(names, " "); got != ".gitignore:file a:file dir:directory" {
		t.Errorf("the top has %s, %v", got, err)
	}
	var patch strings.Builder
	if _, err := ws.Diff(r.Ctx, api.DiffRequest{}, &patch); !strings.Contains(patch.String(), "+changed") {
		t.Errorf("the diff is %q, %v", patch.String(), err)
	}
	if r.Info(ws).Live {
		t.Error("looking started the sandbox")
	}
}
