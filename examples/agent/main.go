// Agent is a whole coding agent. It has a model do a task in a workspace of its
// own, and prints the change.
//
//	agent [-repo DIR] [-name NAME] [-model MODEL] TASK
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"strings"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/sdk"
	"github.com/berth/berth/tool"
)

const maxTurns = 100

func main() {
	repo := flag.String("repo", ".", "the repository: a directory, or its name on the server")
	name := flag.String("name", "task", "the workspace to work in")
	modelName := flag.String("model", "claude-sonnet-4-5", "the model")
	flag.Parse()
	log.SetFlags(0)
	if flag.NArg() == 0 {
		log.Fatal("usage: agent [-repo DIR] [-name NAME] [-model MODEL] TASK")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	rt, err := open(ctx)
	if err == nil {
		where := api.CreateRequest{Dir: *repo, Name: *name}
		err = work(ctx, rt, where, &model{name: *modelName}, strings.Join(flag.Args(), " "), os.Stdout)
		err = errors.Join(err, rt.Close())
	}
	if err != nil {
		log.Fatalf("%v\n%s", err, fault.From(err).Hint)
	}
}

// open is the only code that knows where the workspaces run.
func open(ctx context.Context) (sdk.Runtime, error) {
	if server := os.Getenv("BERTH_SERVER"); server != "" {
		return sdk.From(client.New(client.Options{Server: server, Token: os.Getenv("BERTH_TOKEN")}))
	}
	return sdk.From(berth.Open(ctx, berth.Options{}))
}

func work(ctx context.Context, rt sdk.Runtime, where api.CreateRequest, m *model, task string, out io.Writer) error {
	ws, err := rt.Create(ctx, where)
	if err != nil {
		return err
	}
	session, err := ws.OpenSession(ctx, sdk.SessionOptions{Tools: []tool.Definition{devServer}})
	if err != nil {
		return err
	}
	defer session.Close(ctx)

	var results []api.ToolResult
	for range maxTurns {
		said, calls, err := m.turn(ctx, session.Tools(), task, results)
		if err != nil {
			return err
		}
		fmt.Fprint(out, said)
		if len(calls) == 0 {
			_, err := ws.Diff(ctx, api.DiffRequest{}, out)
			return err
		}
		// A call that fails or is refused is a result for the model, and no error here.
		results, err = session.Batch(ctx, calls)
		if err != nil {
			return err
		}
	}
	return fmt.Errorf("the model has not finished after %d turns; its work is in %s", maxTurns, ws.Name())
}
