package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
)

func (a *app) diffCommand() *cobra.Command {
	var req api.DiffRequest
	cmd := a.workspaceCommand(&cobra.Command{
		Use:   "diff [NAME] [FROM] [TO]",
		Short: "Show a workspace's work, or what changed between checkpoints",
		Long: `Show committed, uncommitted and untracked work together, against the commit that
it starts from. FROM and TO are checkpoints, which berth log shows; TO is the
present by default. --json gives each file's counts of lines.`,
		Example: `berth diff fix
berth diff fix --stat
berth diff fix 3 5`,
	}, func(ctx context.Context, ws *client.Workspace, args []string) error {
		points := append(args, "", "")
		req.From, req.To = points[0], points[1]
		req.Stat = req.Stat || a.json
		if req.Stat {
			return a.runStat(ctx, ws, req)
		}
		return a.runPatch(ctx, ws, req)
	})
	cmd.Flags().BoolVar(&req.Stat, "stat", false, "show only each file's counts of lines")
	cmd.Flags().BoolVar(&req.Ignored, "ignored", false, "take in the files that git ignores")
	return cmd
}

func (a *app) runStat(ctx context.Context, ws *client.Workspace, req api.DiffRequest) error {
	diff, err := ws.Diff(ctx, req, io.Discard)
	if err != nil {
		return err
	}
	return a.print(diff, func(w io.Writer) {
		for _, f := range diff.Files {
			name, lines := f.Path, fmt.Sprintf("+%d -%d", f.Added, f.Deleted)
			if f.OldPath != "" {
				name = f.OldPath + " => " + f.Path
			}
			if f.Binary {
				lines = "binary"
			}
			fmt.Fprintf(w, "%-8s  %-11s  %s\n", f.Status, lines, oneLine(name))
		}
		fmt.Fprintf(w, "%s changed, +%d -%d\n", english.Plural(len(diff.Files), "file", ""), diff.Added, diff.Deleted)
		listAutoruns(w, diff.Autoruns)
	})
}

// runPatch leaves stdout to the patch.
func (a *app) runPatch(ctx context.Context, ws *client.Workspace, req api.DiffRequest) error {
	var diff api.Diff
	err := a.showPatch(func(out io.Writer) (err error) {
		diff, err = ws.Diff(ctx, req, out)
		return err
	})
	if err != nil {
		return err
	}
	var list strings.Builder
	listAutoruns(&list, diff.Autoruns)
	a.show(list.String())
	return nil
}

// listAutoruns names them all, or many harmless ones could hide another.
func listAutoruns(w io.Writer, files []api.Autorun) {
	if len(files) > 0 {
		fmt.Fprintln(w, "read these first, for your tools run them without asking:")
	}
	for _, f := range files {
		fmt.Fprintf(w, "  %s (%s)\n", oneLine(f.Path), oneLine(f.Tool))
	}
}

// showPatch streams a patch to stdout: byte for byte into a pipe or a file, and
// made printable on a terminal.
func (a *app) showPatch(produce func(io.Writer) error) error {
	if !isTerminal(a.stdout) {
		return produce(a.output())
	}
	read, write := io.Pipe()
	defer read.Close()
	go func() { write.CloseWithError(produce(write)) }()
	return renderPatch(a.output(), read, a.colour(a.stdout))
}

func renderPatch(to io.Writer, patch io.Reader, colour bool) error {
	in, out := bufio.NewReaderSize(patch, 64<<10), bufio.NewWriter(to)
	style, header, lineStart := "", false, true
	for {
		piece, err := in.ReadSlice('\n')
		text, lineEnd := strings.CutSuffix(string(piece), "\n")
		if lineStart && colour && text != "" {
			header = strings.HasPrefix(text, "diff ") || header && text[0] != '@'
			style = map[byte]string{'+': green, '-': red, '@': cyan}[text[0]]
			if header {
				style = bold
			}
		}
		text = printable(text)
		if style != "" && text != "" {
			text = style + text + reset
		}
		lineStart = lineEnd
		if lineEnd {
			text += "\n"
		}
		if _, err := out.WriteString(text); err != nil {
			return err
		}
		if errors.Is(err, io.EOF) {
			return out.Flush()
		} else if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return errors.Join(err, out.Flush())
		}
	}
}
