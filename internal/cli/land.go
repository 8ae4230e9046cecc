package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/atomicfile"
)

type exportOptions struct {
	api.ExportRequest
	output string
}

func (a *app) exportCommand() *cobra.Command {
	var o exportOptions
	cmd := a.workspaceCommand(&cobra.Command{
		Use:   "export [NAME]",
		Short: "Write a workspace's work as a patch, a bundle or a tar",
		Long: `Write a patch for git apply, a git bundle of the branch, or a tar of the files.
Each has the uncommitted and untracked work too. Ignored files such as .env stay
out unless you ask for them.`,
		Example: `berth export fix | git apply
berth export fix --format bundle -o fix.bundle
berth export fix --format tar --ignored | gzip >fix.tar.gz`,
	}, func(ctx context.Context, ws *client.Workspace, _ []string) error { return a.runExport(ctx, ws, o) })
	formats := []string{string(api.ExportPatch), string(api.ExportBundle), string(api.ExportTar)}
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if o.output == "-" {
			o.output = ""
		}
		switch {
		case !slices.Contains(formats, string(o.Format)):
			return usage(cmd, "--format takes patch, bundle or tar; not %q", o.Format)
		case o.output == "" && a.json:
			return usage(cmd, "--json takes stdout, so the export needs -o FILE")
		case o.output == "" && o.Format != api.ExportPatch && isTerminal(a.stdout):
			return usage(cmd, "a %s is not for a terminal; give -o FILE or a pipe", o.Format)
		}
		return nil
	}
	flags := cmd.Flags()
	flags.StringVar((*string)(&o.Format), "format", formats[0], "write a `KIND`: patch, bundle or tar")
	flags.StringVarP(&o.output, "output", "o", "", "write to `FILE` instead of stdout")
	flags.StringVar(&o.Repo, "repo", "", "export only the repository `ID`")
	flags.BoolVar(&o.Ignored, "ignored", false, "take in the files that git ignores")
	_ = cmd.RegisterFlagCompletionFunc("format", oneOf(formats...)) // the flag exists
	return cmd
}

func (a *app) runExport(ctx context.Context, ws *client.Workspace, o exportOptions) error {
	var export api.Export
	produce := func(out io.Writer) (err error) {
		export, err = ws.Export(ctx, o.ExportRequest, out)
		return err
	}
	if o.output == "" {
		return a.showPatch(produce)
	}
	path, err := a.path(o.output)
	if err != nil {
		return err
	}
	if err := writeWhole(path, produce); err != nil {
		return err
	}
	return a.printf(export, "wrote %s", path)
}

// writeWhole replaces a file only once its content is complete. A link, a pipe
// or a device is written through.
func writeWhole(path string, produce func(io.Writer) error) error {
	opened := false
	fill := func(w io.Writer) error {
		opened = true
		return produce(w)
	}
	info, err := os.Lstat(path)
	if err != nil || info.Mode().IsRegular() {
		err = atomicfile.Fill(path, atomicfile.Options{Perm: 0o666, KeepPerm: true}, fill)
	} else {
		var file *os.File
		file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o666)
		if err == nil {
			err = errors.Join(fill(file), file.Close())
		}
	}
	if !opened {
		return fault.New(fault.Invalid, "%s cannot be written: %w", path, errors.Unwrap(err)).
			WithHint("give -o a file in a directory that you can write")
	}
	return err
}
