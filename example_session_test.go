package berth_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/tool"
)

type countArgs struct {
	Path string `json:"path" jsonschema:"The file to count."`
}

// countWords asks for a Reader and gets nothing else, so it cannot write.
var countWords = tool.Func("CountWords", "Count the words in a file.", tool.NeedReader,
	func(ctx context.Context, b tool.Bindings, a countArgs) (string, error) {
		file, err := b.Reader.Open(ctx, a.Path)
		if err != nil {
			return "", err
		}
		defer file.Close()
		text, err := io.ReadAll(io.LimitReader(file, 1<<20))
		return fmt.Sprintf("%d words in its first MiB", len(strings.Fields(string(text)))), err
	})

// model is one turn of a model: given its tools and the results of its last
// calls, it makes more calls, or none when it has finished.
type model func(tools []api.Tool, results []api.ToolResult) []api.ToolCall

// An agent loop with every built-in tool and one of its own.
func Example_agentLoop() {
	if err := runAgent(context.Background(), ".", scriptedModel(os.Stdout)); err != nil {
		log.Fatal(err)
	}
}

func runAgent(ctx context.Context, repo string, next model) error {
	rt, err := berth.Open(ctx, berth.Options{})
	if err != nil {
		return err
	}
	defer rt.Close()
	ws, err := rt.Create(ctx, api.CreateRequest{Dir: repo, Name: "notes"})
	if err != nil {
		return err
	}
	session, err := ws.OpenSession(ctx, berth.SessionOptions{Tools: []tool.Definition{countWords}})
	if err != nil {
		return err
	}
	defer session.Close(ctx)

	var results []api.ToolResult
	for {
		calls := next(session.Tools(), results)
		if len(calls) == 0 {
			return nil
		}
		// A call that fails is a result for the model, and no error here.
		results, err = session.Batch(ctx, calls)
		if err != nil {
			return err
		}
	}
}

// scriptedModel stands where a model's API would be called, and prints what it is told.
func scriptedModel(out io.Writer) model {
	turns := [][]api.ToolCall{
		{{Tool: "Write", Arguments: json.RawMessage(`{"file_path": "NOTES", "content": "three short words"}`)}},
		{{Tool: "CountWords", Arguments: json.RawMessage(`{"path": "NOTES"}`)},
			{Tool: "Bash", Arguments: json.RawMessage(`{"command": "git status --short"}`)}},
		nil,
	}
	return func(_ []api.Tool, results []api.ToolResult) (calls []api.ToolCall) {
		for _, result := range results {
			fmt.Fprintln(out, result.Text)
		}
		calls, turns = turns[0], turns[1:]
		return calls
	}
}
