package main

import (
	"archive/tar"
	"bytes"
	"io"
	"path"
	"strings"
	"testing"

	"github.com/berth/berth/api"
	"github.com/berth/berth/sdk"
)

// tree lists what is under a directory, with each file's content.
func (s *site) tree(ws sdk.Files, dir string) (all string) {
	for _, f := range got(ws.ListFiles(s.ctx, api.FileRequest{Path: dir}))(s.t).Files {
		switch name := path.Join(dir, f.Name); {
		case f.Name == ".git" || f.Name == "README":
		case f.Kind == "directory":
			all += name + "/ " + s.tree(ws, name)
		default:
			all += name + "=" + s.read(ws, name) + " "
		}
	}
	return all
}

func TestEachFileOperationIsOneStepToUndo(t *testing.T) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, name := range []string{"a", "b"} {
		must(t, w.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: 1}))
		got(io.WriteString(w, name))(t)
	}
	must(t, w.Close())

	both(t, func(t *testing.T, s *site) {
		ws, before := s.create("fix"), []string{""}
		now := func(want string) {
			t.Helper()
			if all := s.tree(ws, "."); all != want {
				t.Fatalf("the workspace has %q, want %q", all, want)
			}
		}
		step := func(want string) {
			t.Helper()
			now(want)
			before = append(before, want)
		}
		got(ws.MakeDir(s.ctx, api.DirRequest{Path: "d"}))(t)
		step("d/ ")
		unsized := io.MultiReader(strings.NewReader("0123"), strings.NewReader("456"))
		got(ws.WriteFile(s.ctx, api.Upload{Path: "n"}, unsized))(t)
		step("d/ n=0123456 ")

		var part strings.Builder
		got(ws.ReadFile(s.ctx, api.FileRequest{Path: "n", Offset: 2, Length: 3}, &part))(t)
		if size := got(ws.StatFile(s.ctx, api.FileRequest{Path: "n"}))(t).Size; size != 7 || part.String() != "234" {
			t.Errorf("read %q of %d bytes", &part, size)
		}

		got(ws.WriteDir(s.ctx, api.DirRequest{Path: "d"}, bytes.NewReader(archive.Bytes())))(t)
		step("d/ d/a=a d/b=b n=0123456 ")
		got(ws.MoveFile(s.ctx, api.MoveFileRequest{From: "d", To: "e"}))(t)
		step("e/ e/a=a e/b=b n=0123456 ")
		must(t, ws.RemoveFile(s.ctx, api.RemoveFileRequest{Path: "e", Recursive: true}))
		now("n=0123456 ")
		for i := len(before) - 1; i >= 0; i-- {
			got(ws.Undo(s.ctx))(t)
			now(before[i])
		}
	})
}
