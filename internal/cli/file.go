package cli

import (
	"archive/tar"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/tarball"
)

func (a *app) fileCommand() *cobra.Command {
	var (
		read   catOptions
		move   api.MoveFileRequest
		remove api.RemoveFileRequest
		follow api.WatchRequest
	)
	cat := a.workspaceCommand(&cobra.Command{
		Use: "cat [NAME] PATH", Short: "Download a file, or a part of it",
		Example: "berth file cat fix build.log --offset 4096\nberth file cat fix dist/app.zip -o app.zip",
		PreRunE: func(cmd *cobra.Command, args []string) error {
			read.Path = args[len(args)-1]
			if read.output == "" && a.json {
				return usage(cmd, "--json takes stdout, so the file needs -o FILE")
			}
			return nil
		},
	}, func(ctx context.Context, ws *client.Workspace, _ []string) error { return a.runCat(ctx, ws, read) })
	cat.Flags().Int64Var(&read.Offset, "offset", 0, "skip the first `N` bytes")
	cat.Flags().Int64Var(&read.Length, "length", 0, "read at most `N` bytes")
	cat.Flags().StringVarP(&read.output, "output", "o", "", "write to `FILE` instead of stdout")

	mv := a.workspaceCommand(&cobra.Command{
		Use: "mv [NAME] FROM TO", Short: "Move a file or a directory", Example: "berth file mv fix old.go src/new.go",
	}, func(ctx context.Context, ws *client.Workspace, args []string) error {
		move.From, move.To = args[0], args[1]
		file, err := ws.MoveFile(ctx, move)
		return a.printChanged("moved it to", file, err)
	})
	mv.Flags().BoolVar(&move.Replace, "replace", false, "replace a file that is at TO")

	rm := a.workspaceCommand(&cobra.Command{
		Use: "rm [NAME] PATH", Short: "Delete a file or a directory", Example: "berth file rm fix out --recursive",
	}, func(ctx context.Context, ws *client.Workspace, args []string) error {
		remove.Path = args[0]
		err := ws.RemoveFile(ctx, remove)
		if err != nil {
			return err
		}
		return a.printf(remove, "deleted %s", oneLine(remove.Path))
	})
	rm.Flags().BoolVarP(&remove.Recursive, "recursive", "r", false, "delete a directory with all that is in it")

	watch := a.workspaceCommand(&cobra.Command{
		Use: "watch [NAME] PATH", Short: "Print the changes in a directory as they happen",
		Example: "berth file watch fix src --recursive",
	}, func(ctx context.Context, ws *client.Workspace, args []string) error {
		follow.Path = args[0]
		return a.runFileWatch(ctx, ws, follow)
	})
	watch.Flags().BoolVarP(&follow.Recursive, "recursive", "r", false, "also watch the directories beneath it")

	return parent(&cobra.Command{
		Use:   "file",
		Short: "Read and change a workspace's files, wherever they are",
		Long: `Read and change a workspace's files, also on a server or in a Pod. Paths are
relative to the top of the workspace. Each change is one step for undo.`,
		Example: "berth file put fix ./fixtures test/fixtures\nberth file cat fix build.log",
	},
		a.workspaceCommand(&cobra.Command{
			Use: "ls [NAME] PATH", Short: "List a directory", Example: "berth file ls fix src",
		}, func(ctx context.Context, ws *client.Workspace, args []string) error {
			list, err := ws.ListFiles(ctx, api.FileRequest{Path: args[0]})
			if err != nil {
				return err
			}
			return a.print(list, func(w io.Writer) { a.listFiles(w, list.Files...) })
		}),
		a.workspaceCommand(&cobra.Command{
			Use: "stat [NAME] PATH", Short: "Describe a path", Example: "berth file stat fix go.mod",
		}, func(ctx context.Context, ws *client.Workspace, args []string) error {
			file, err := ws.StatFile(ctx, api.FileRequest{Path: args[0]})
			if err != nil {
				return err
			}
			return a.print(file, func(w io.Writer) { a.listFiles(w, file) })
		}),
		a.workspaceCommand(&cobra.Command{
			Use: "put [NAME] SOURCE PATH", Short: "Upload a file, a directory, or stdin for -",
			Example: "berth file put fix ./fixtures test/fixtures\npg_dump shop | berth file put fix - dump.sql",
		}, func(ctx context.Context, ws *client.Workspace, args []string) error {
			file, err := a.put(ctx, ws, args[0], args[1])
			return a.printChanged("wrote", file, err)
		}),
		a.workspaceCommand(&cobra.Command{
			Use: "mkdir [NAME] PATH", Short: "Make a directory and its parents",
			Example: "berth file mkdir fix out/logs",
		}, func(ctx context.Context, ws *client.Workspace, args []string) error {
			dir, err := ws.MakeDir(ctx, api.DirRequest{Path: args[0]})
			return a.printChanged("made", dir, err)
		}),
		cat, mv, rm, watch,
	)
}

type catOptions struct {
	api.FileRequest
	output string
}

func (a *app) runCat(ctx context.Context, ws *client.Workspace, o catOptions) error {
	var file api.File
	produce := func(out io.Writer) (err error) {
		file, err = ws.ReadFile(ctx, o.FileRequest, out)
		return err
	}
	if o.output == "" {
		return a.showPatch(produce)
	}
	to, err := a.path(o.output)
	if err == nil {
		err = writeWhole(to, produce)
	}
	if err != nil {
		return err
	}
	return a.printf(file, "wrote %s", to)
}

func (a *app) put(ctx context.Context, ws *client.Workspace, source, to string) (api.File, error) {
	if source == "-" {
		return ws.WriteFile(ctx, api.Upload{Path: to}, a.stdin)
	}
	source, err := a.path(source)
	if err != nil {
		return api.File{}, err
	}
	file, err := os.Open(source)
	if err != nil {
		return api.File{}, fault.New(fault.Invalid, "%w", err).WithHint("SOURCE is a path on this machine")
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return api.File{}, err
	}
	if !info.IsDir() {
		return ws.WriteFile(ctx, api.Upload{Path: to, Size: info.Size(), Mode: uint32(info.Mode().Perm())}, file)
	}
	root, err := os.OpenRoot(source)
	if err != nil {
		return api.File{}, err
	}
	defer root.Close()
	archive, packed := io.Pipe()
	defer archive.Close()
	go func() {
		packed.CloseWithError(tarball.Pack(packed, root, nil, func(h *tar.Header, _ fs.FileInfo) bool {
			if path.Base(h.Name) == ".git" {
				a.note("%s is left out", oneLine(h.Name))
				return false
			}
			return true
		}))
	}()
	return ws.WriteDir(ctx, api.DirRequest{Path: to}, archive)
}

func (a *app) printChanged(did string, file api.File, err error) error {
	if err != nil {
		return err
	}
	return a.printf(file, "%s %s", did, oneLine(file.Name))
}

func (a *app) listFiles(w io.Writer, files ...api.File) {
	var rows [][]string
	for _, f := range files {
		mode, size := fmt.Sprintf("%04o", f.Mode), strconv.FormatInt(f.Size, 10)
		rows = append(rows, []string{f.Name, f.Kind, mode, size, age(f.Modified), f.Target})
	}
	a.table(w, []string{"NAME", "KIND", "MODE", "SIZE", "AGE", "TARGET"}, rows)
}
