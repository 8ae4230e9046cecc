package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/tool"
)

func (a *app) callCommand() *cobra.Command {
	var session api.SessionRequest
	cmd := a.workspaceCommand(&cobra.Command{
		Use:   "call [NAME] TOOL JSON",
		Short: "Call one tool, as a model would",
		Long: `Call a tool with a JSON object of arguments, or - to read it from stdin. The
operator's rules apply. Calls share one lasting session for each workspace, so
a file that one call reads the next can edit. The exit code is 1 when the
result is an error.`,
		Example: `berth call fix Read '{"file_path": "go.mod"}'
berth call fix Bash '{"command": "go test ./..."}'
berth call fix ApplyPatch - < patch.json`,
	}, func(ctx context.Context, ws *client.Workspace, args []string) error {
		arguments, err := a.toolArguments(args[1])
		if err != nil {
			return err
		}
		result, err := ws.Session(session).Call(ctx, api.ToolCall{Tool: args[0], Arguments: arguments})
		if err != nil {
			return err
		}
		if len(result.Images) > 0 && !a.json {
			a.note("the image itself is in the output of --json")
		}
		err = a.print(result, func(w io.Writer) { fmt.Fprintln(w, strings.TrimSuffix(result.Text, "\n")) })
		if err == nil && result.IsError {
			return exitStatus(1)
		}
		return err
	})
	sessionFlags(cmd, &session, "call")
	return cmd
}

func (a *app) toolArguments(arg string) (text json.RawMessage, err error) {
	text = []byte(arg)
	if arg == "-" {
		text, err = io.ReadAll(io.LimitReader(a.stdin, tool.MaxArguments+1))
		if err != nil {
			return nil, err
		}
	}
	if len(text) > tool.MaxArguments {
		return nil, fault.New(fault.Limit, "the arguments are over the limit of %d bytes", tool.MaxArguments).
			WithHint("do it in several smaller calls")
	}
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	if err := json.Unmarshal(text, new(json.RawMessage)); err != nil {
		return nil, fault.New(fault.Invalid, "the arguments are not JSON: %w", err).
			WithHint(`give one object in single quotes, such as '{"file_path": "go.mod"}' or '{}'`)
	}
	return text, nil
}
