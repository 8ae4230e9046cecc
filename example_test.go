package berth_test

import (
	"context"
	"log"
	"os"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
)

// The main job with no daemon: make a workspace from the repository in the
// current directory, work in it, merge the work and remove the workspace.
func Example() {
	if err := fix(context.Background(), "."); err != nil {
		log.Fatal(err)
	}
}

func fix(ctx context.Context, repo string) error {
	rt, err := berth.Open(ctx, berth.Options{})
	if err != nil {
		return err
	}
	defer rt.Close()

	ws, err := rt.Create(ctx, api.CreateRequest{Dir: repo, Name: "fix"})
	if err != nil {
		return err
	}
	work := api.ExecRequest{Argv: []string{"sh", "-c", "echo fixed > NOTES"}}
	if _, err := ws.Exec(ctx, work, api.Streams{Stdout: os.Stdout, Stderr: os.Stderr}); err != nil {
		return err
	}
	if _, err := ws.Diff(ctx, api.DiffRequest{}, os.Stdout); err != nil {
		return err
	}
	if _, err := ws.Merge(ctx, api.MergeRequest{Message: "Add notes"}); err != nil {
		return err
	}
	_, err = ws.Remove(ctx, api.RemoveRequest{})
	return err
}
