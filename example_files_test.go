package berth_test

import (
	"archive/tar"
	"cmp"
	"context"
	"io"
	"log"
	"os"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
)

// Upload a directory of this machine, read the end of a file, and take the upload back.
func ExampleWorkspace_WriteDir() {
	var ws *berth.Workspace // from Runtime.Create
	ctx := context.Background()

	archive, packed := io.Pipe()
	defer archive.Close()
	go func() {
		w := tar.NewWriter(packed)
		packed.CloseWithError(cmp.Or(w.AddFS(os.DirFS("fixtures")), w.Close()))
	}()
	_, err := ws.WriteDir(ctx, api.DirRequest{Path: "test/fixtures"}, archive)
	if err != nil {
		log.Fatal(err)
	}

	part := api.FileRequest{Path: "test/fixtures/access.log"}
	file, err := ws.StatFile(ctx, part)
	if err != nil {
		log.Fatal(err)
	}
	part.Offset = max(file.Size-4096, 0)
	_, err = ws.ReadFile(ctx, part, os.Stdout)
	if err != nil {
		log.Fatal(err)
	}

	_, err = ws.Undo(ctx)
	if err != nil {
		log.Fatal(err)
	}
}
