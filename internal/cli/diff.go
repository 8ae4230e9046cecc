package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/internal/base/subpath"
)

func (a *app) diffCommand() *cobra.Command {
	var (
		req     api.DiffRequest
		noPager bool
		cmd     *cobra.Command
	)
	cmd = a.workspaceCommand(&cobra.Command{
		Use:   "diff [NAME] [FROM] [TO] [-- PATH...]",
		Short: "Show a workspace's work, or what changed between checkpoints",
		Long: `Show committed, uncommitted and untracked work together, against the commit that
it starts from. FROM and TO are checkpoints, which berth log shows; TO is the
present by default. PATH is a file, a folder or a pattern, as for git diff.
A terminal gets git's pager. --json gives each file's counts of lines.`,
		Example: `berth diff fix
berth diff fix --stat
berth diff fix 3 5
berth diff fix --with fix-b -- src '*.md'`,
	}, func(ctx context.Context, ws *client.Workspace, args []string) (err error) {
		if dash := cmd.ArgsLenAtDash(); dash >= 0 {
			own := len(args) - (cmd.Flags().NArg() - dash)
			req.Paths, err = a.pathspecs(ctx, ws, args[own:])
			if err != nil {
				return err
			}
			args = args[:own]
		}
		points := append(args, "", "")
		req.From, req.To = points[0], points[1]
		req.Stat = req.Stat || a.json
		if req.Stat {
			return a.runStat(ctx, ws, req)
		}
		return a.runPatch(ctx, ws, req, !noPager && isTerminal(a.stdout))
	})
	flags := cmd.Flags()
	flags.BoolVar(&req.Stat, "stat", false, "show only each file's counts of lines")
	flags.BoolVar(&req.Ignored, "ignored", false, "take in the files that git ignores")
	flags.StringVar(&req.With, "with", "", "compare with the work of the workspace `OTHER`")
	flags.BoolVar(&noPager, "no-pager", false, "write straight to the terminal")
	complete := func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		return a.completeNames(inAnyState)(cmd, nil, typed)
	}
	_ = cmd.RegisterFlagCompletionFunc("with", complete) // the flag exists
	return cmd
}

// pathspecs makes paths relative to the workspace's root. They are given from where
// the command stands, in the workspace or in the checkout that it was made from.
func (a *app) pathspecs(ctx context.Context, ws *client.Workspace, args []string) (paths []string, _ error) {
	w, err := ws.Info(ctx)
	if err != nil || a.remote() {
		return args, err
	}
	dir, err := a.dir()
	if err != nil {
		return nil, err
	}
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	for _, arg := range args {
		magic := ""
		if strings.HasPrefix(arg, ":!") || strings.HasPrefix(arg, ":^") {
			magic, arg = arg[:2], arg[2:]
		}
		paths = append(paths, magic+fromRoot(w, dir, arg))
	}
	return paths, nil
}

// fromRoot leaves a path as it is if it cannot be placed, or starts with one of
// several repositories, as those that diff prints do.
func fromRoot(w api.Workspace, dir, arg string) string {
	first, _, _ := strings.Cut(arg, "/")
	named := len(w.Repos) > 1 && slices.ContainsFunc(w.Repos, func(r api.Repo) bool { return r.ID == first })
	if arg == "" || arg[0] == ':' || named && !subpath.Within(w.Path, dir) {
		return arg
	}
	full := filepath.Clean(arg)
	if !filepath.IsAbs(arg) {
		full = filepath.Join(dir, arg)
	}
	for _, r := range w.Repos {
		if !subpath.Within(w.Path, full) && subpath.Within(r.Root, full) {
			full = r.Path + strings.TrimPrefix(full, r.Root)
		}
	}
	if rel, err := filepath.Rel(w.Path, full); err == nil && filepath.IsLocal(rel) {
		return rel
	}
	return arg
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
				lines = cmp.Or(strings.ReplaceAll(f.Omitted, "_", " "), "binary")
			}
			fmt.Fprintf(w, "%-8s  %-11s  %s\n", f.Status, lines, oneLine(name))
		}
		fmt.Fprintf(w, "%s changed, +%d -%d\n", english.Plural(len(diff.Files), "file", ""), diff.Added, diff.Deleted)
		listAutoruns(w, diff.Autoruns)
	})
}

// runPatch leaves stdout to the patch.
func (a *app) runPatch(ctx context.Context, ws *client.Workspace, req api.DiffRequest, paged bool) (err error) {
	var diff api.Diff
	produce := func(out io.Writer) (err error) {
		diff, err = ws.Diff(ctx, req, out)
		return err
	}
	if paged {
		err = a.page(ctx, ws, func(to io.Writer) error { return a.renderTo(to, produce) })
	} else {
		err = a.showPatch(produce)
	}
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
	return a.renderTo(a.output(), produce)
}

// renderTo is for a writer that leads to the terminal.
func (a *app) renderTo(to io.Writer, produce func(io.Writer) error) error {
	read, write := io.Pipe()
	defer read.Close()
	go func() { write.CloseWithError(produce(write)) }()
	return renderPatch(to, read, a.colour(a.stdout))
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
