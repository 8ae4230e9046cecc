package berth_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/tool"
)

// watch starts a build that goes on after the call. It can change nothing but
// dist, and nobody else's edit gets in there while it runs.
var watch = tool.Func("Watch", "Build dist, and keep it up to date.", tool.NeedProcesses,
	func(ctx context.Context, b tool.Bindings, _ struct{}) (string, error) {
		prepared, err := b.Processes.Prepare(ctx, tool.ProcessSpec{
			Line:    "cp README dist && echo built && sleep 600",
			Reserve: api.Reservation{Write: []string{"dist/"}},
		})
		if err != nil {
			return "", err
		}
		defer prepared.Close()
		process, err := prepared.Start(ctx)
		if err != nil {
			return "", err
		}
		line, err := bufio.NewReader(process.Stdout()).ReadString('\n')
		return fmt.Sprintf("%s has %v, and says: %s", process.Handle(), prepared.Access().Reserved.Write, line), err
	})

// shout talks to a process, and waits for its end.
var shout = tool.Func("Shout", "Say hello loudly.", tool.NeedProcesses,
	func(ctx context.Context, b tool.Bindings, _ struct{}) (string, error) {
		prepared, err := b.Processes.Prepare(ctx, tool.ProcessSpec{
			Line: "tr a-z A-Z", Stdin: true, Timeout: time.Minute, Reserve: api.Reservation{ReadOnly: true},
		})
		if err != nil {
			return "", err
		}
		defer prepared.Close()
		process, err := prepared.Start(ctx)
		if err != nil {
			return "", err
		}
		defer process.Stop(context.WithoutCancel(ctx), api.StopKill) //nolint:errcheck // it has a deadline too
		if err := process.Write(ctx, []byte("hello")); err != nil {
			return "", err
		}
		if err := process.CloseStdin(ctx); err != nil {
			return "", err
		}
		reply, err := io.ReadAll(process.Stdout())
		if err != nil {
			return "", err
		}
		end, err := process.Wait(ctx)
		return fmt.Sprintf("%s (%s)", reply, end.Reason), err
	})

// Tools that start processes, one of which reserves a directory for its life.
func Example_processes() {
	if err := supervise(context.Background(), ".", os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func supervise(ctx context.Context, repo string, out io.Writer) error {
	rt, err := berth.Open(ctx, berth.Options{})
	if err != nil {
		return err
	}
	defer rt.Close()
	ws, err := rt.Create(ctx, api.CreateRequest{Dir: repo, Name: "site"})
	if err != nil {
		return err
	}
	options := berth.SessionOptions{Tools: []tool.Definition{watch, shout}, Patience: 100 * time.Millisecond}
	session, err := ws.OpenSession(ctx, options)
	if err != nil {
		return err
	}
	defer session.Close(ctx)

	for _, call := range []api.ToolCall{
		{Tool: "Watch"},
		{Tool: "Shout"},
		// This waits for as long as the session's patience lasts, and then names the holder.
		{Tool: "Write", Arguments: json.RawMessage(`{"file_path": "dist/extra", "content": ""}`)},
	} {
		result, err := session.Call(ctx, call)
		if err != nil {
			return err
		}
		fmt.Fprintln(out, result.Text)
	}
	return nil
}
