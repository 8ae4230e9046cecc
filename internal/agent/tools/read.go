package tools

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/gate"
	"github.com/berth/berth/internal/guest/workfile"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/tool"
)

const defaultLines = 2000

type readArgs struct {
	FilePath string `json:"file_path" jsonschema:"Relative to the workspace, or absolute inside it."`
	Offset   int    `json:"offset,omitempty" jsonschema:"The first line to show, counting from 1."`
	Limit    int    `json:"limit,omitempty" jsonschema:"How many lines to show; 2000 by default."`
}

type readTool struct{ tool.Tool }

func newRead(s *seen) tool.Tool {
	const description = "Read a file. Lines are numbered; the number and the tab after it are not part of the file. " +
		"A long file comes in parts, and the result says how to get the next. " +
		"PNG, JPEG, GIF and WebP files are shown as images. " +
		"A file must be read before Write, Edit or ApplyPatch will change it."
	return readTool{Viewing("Read", description, func(ctx context.Context, v View, a readArgs) (tool.Plan, error) {
		if a.Offset < 0 || a.Limit < 0 {
			return tool.Plan{}, fault.New(fault.Invalid, "offset and limit cannot be negative")
		}
		at, err := v.resolve(ctx, a.FilePath)
		request := wire.ViewRequest{Path: at.Path, First: max(a.Offset, 1), Count: cmp.Or(a.Limit, defaultLines)}
		run := func(ctx context.Context) (tool.Result, error) {
			part, err := wire.ToolView.Call(ctx, v.guest, request)
			if fault.Is(err, fault.NotFound) {
				return tool.Result{}, fault.New(fault.NotFound, "there is no file %s", at).
					WithHint("look for it with Glob; paths are relative to %s", v.Root())
			} else if err != nil {
				return tool.Result{}, err
			}
			s.note(at.Path, part.Version)
			result := tool.Result{Evidence: &api.Evidence{Token: part.Version + " " + strconv.Quote(at.Path)}}
			if len(part.Binary) > 0 {
				result.Text, result.Images = showBinary(at, part)
			} else {
				result.Text = showLines(at, part, request.First)
			}
			return result, nil
		}
		return tool.Plan{Requires: at.needs(gate.Read), Identity: at.abs, Summary: at.Path, Run: run}, err
	})}
}

// Recheck implements [tool.Witness].
func (readTool) Recheck(ctx context.Context, token string) error {
	v, err := ViewOf(ctx)
	if err != nil {
		return err
	}
	version, quoted, _ := strings.Cut(token, " ")
	name, err := strconv.Unquote(quoted)
	if err != nil {
		return fault.New(fault.Invalid, "the evidence token is not one that Read gave")
	}
	at, err := v.resolve(ctx, name)
	if err != nil {
		return err
	}
	now, err := wire.ToolView.Call(ctx, v.guest, wire.ViewRequest{Path: at.Path})
	if err != nil && !fault.Is(err, fault.NotFound) {
		return err
	}
	// A denied file always counts as changed, or tokens could test guesses.
	if err != nil || now.Version != version || v.Policy.Judge(at.needs(gate.Read)...).Effect == gate.Deny {
		return fault.New(fault.StaleRead, "%s has changed since it was read", at).
			WithHint("Read it again, and decide anew")
	}
	return nil
}

func showBinary(at resolvedPath, part wire.View) (string, []api.Image) {
	kind := http.DetectContentType(part.Binary)
	switch {
	case !slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, kind):
		return fmt.Sprintf("%s is not UTF-8 text (%s, %d bytes). Look at it with a command.", at, kind, part.Size), nil
	case part.Size > workfile.MaxImage:
		return fmt.Sprintf("%s is an image (%s) of %d bytes, and at most %d can be shown. "+
			"Make a smaller copy with a command.", at, kind, part.Size, workfile.MaxImage), nil
	}
	return fmt.Sprintf("%s (%s, %d bytes)", at, kind, part.Size), []api.Image{{MediaType: kind, Data: part.Binary}}
}

func showLines(at resolvedPath, part wire.View, first int) string {
	switch {
	case part.Total == 0:
		return fmt.Sprintf("%s is empty.", at)
	case len(part.Lines) == 0:
		return fmt.Sprintf("%s has only %s.", at, count(part.Total, "line"))
	}
	var out strings.Builder
	var cut, garbled bool
	for i, line := range part.Lines {
		if line.Cut > 0 {
			cut, line.Text = true, fmt.Sprintf("%s [%d more bytes]", line.Text, line.Cut)
		}
		garbled = garbled || !utf8.ValidString(line.Text)
		fmt.Fprintf(&out, "%6d\t%s\n", first+i, line.Text)
	}
	if cut {
		fmt.Fprintf(&out, "[Lines are cut at %d bytes. Grep shows the text around a match, and cut -b any part.]\n",
			workfile.MaxLine)
	}
	if garbled {
		out.WriteString(
			"[The file is not UTF-8; � stands for other bytes. Edit keeps them if its own text is ASCII.]\n")
	}
	if part.CRLF {
		out.WriteString("[Lines end in CRLF. Edit and ApplyPatch keep that.]\n")
	}
	if part.More {
		fmt.Fprintf(&out, "[The file (%d bytes) goes on. Continue with offset=%d.]\n", part.Size, first+len(part.Lines))
	}
	return out.String()
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}
