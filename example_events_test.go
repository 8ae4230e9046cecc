package berth_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/runenv"
	"github.com/berth/berth/tool"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// An agent's loop learns that a background command has ended, without asking.
func ExampleSession_Notices() {
	ctx := context.Background()
	rt := must(berth.Open(ctx, berth.Options{}))
	defer rt.Close()
	ws := must(rt.Create(ctx, api.CreateRequest{Dir: ".", Name: "fix"}))
	// With the same ID, a session that is opened after a crash is told what was lost.
	session := must(ws.OpenSession(ctx, berth.SessionOptions{ID: "chat-1"}))
	defer session.Close(ctx)

	must(session.Call(ctx, api.ToolCall{
		ID: "toolu_01", Tool: "Bash", Arguments: json.RawMessage(`{"command": "make test", "run_in_background": true}`),
	}))
	for notice, err := range session.Notices(ctx, api.NoticesRequest{Follow: true}) {
		fmt.Println(must(notice, err).Text) // this is for the model
		if notice.ToolUse == "toolu_01" {
			break
		}
	}
}

// A tool reports its progress, and all the events of its call are found by the model's id.
func ExampleSession_Publish() {
	build := tool.Func("Build", "Build the project.", tool.NeedProcesses,
		func(ctx context.Context, b tool.Bindings, _ struct{}) (string, error) {
			out, err := b.Processes.Run(ctx, tool.Command{Line: "make"})
			if err != nil {
				return "", err
			}
			run := tool.Current(ctx).ID
			report := api.Activity{
				ID: run + "-make", Name: "build", Version: "2", Run: run, Step: "make",
				Status: api.ActivityCompleted, Progress: api.ActivityProgress{Done: 1, Total: 1},
			}
			if out.ExitCode != 0 {
				report.Status, report.Message = api.ActivityFailed, fmt.Sprint("exit code ", out.ExitCode)
			}
			return string(report.Status) + "\n" + out.Text, b.Activity.Publish(ctx, report)
		})

	ctx := context.Background()
	rt := must(berth.Open(ctx, berth.Options{}))
	defer rt.Close()
	ws := must(rt.Create(ctx, api.CreateRequest{Dir: ".", Name: "fix"}))
	session := must(ws.OpenSession(ctx, berth.SessionOptions{Tools: []tool.Definition{build}}))
	defer session.Close(ctx)

	result := must(session.Call(ctx, api.ToolCall{ID: "toolu_02", Tool: "Build"}))
	for event, err := range rt.Events(ctx, api.EventsRequest{Workspace: ws.ID()}) {
		if must(event, err).Attrs["tool_use"] == result.ID {
			fmt.Println(event.Type) // process.started, process.completed, workflow.activity, tool.called
		}
	}
}

// Two repositories start from different commits, and the work leaves an artifact.
func ExampleRuntime_Create_repositories() {
	ctx := context.Background()
	rt := must(berth.Open(ctx, berth.Options{}))
	defer rt.Close()
	ws := must(rt.Create(ctx, api.CreateRequest{
		Dir: ".", Name: "checkout", Repos: []string{"../web"},
		Starts: []api.RepoStart{{Repo: "../web", From: "v2.1", Branch: "checkout-ui"}},
	}))
	err := ws.Attach(ctx, api.Artifact{Name: "preview", URI: "https://ci.example.com/42"})
	info := must(ws.Info(ctx))
	fmt.Println(info.Repos[1].Branch, info.Repos[1].Base, info.Artifacts, err)
}

// A run takes place in a worktree of the user's, and is hibernated for a later one.
func ExampleRuntime_Placement() {
	ctx := context.Background()
	rt := must(berth.Open(ctx, berth.Options{}))
	defer rt.Close()
	run := must(rt.Placement(".").Prepare(ctx, runenv.Request{Task: "spike", Dir: "../shop-spike"}))
	defer run.Close(ctx)

	fmt.Println("in", run.Path(), "which was made at", run.Created())
	if err := run.End(ctx, api.TeardownHibernate); err != nil {
		log.Print(err)
	}
}
