package cli

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
)

func (a *app) artifactCommand() *cobra.Command {
	var mediaType string
	add := a.workspaceCommand(&cobra.Command{
		Use:   "add [NAME] ARTIFACT URI",
		Short: "Record where something that the work produced is",
		Long: `Record the address of something that the work produced, such as a report or an
image. It replaces an artifact of the same name. berth does not copy the
content, and drops any password or token from the address.`,
		Example: "berth artifact add fix report https://ci.example.com/42 --type text/html",
	}, func(ctx context.Context, ws *client.Workspace, args []string) error {
		err := ws.Attach(ctx, api.Artifact{Name: args[0], URI: args[1], MediaType: mediaType})
		if err != nil {
			return err
		}
		return a.printArtifacts(ctx, ws)
	})
	add.Flags().StringVar(&mediaType, "type", "", "its media `TYPE`, such as text/html")
	list := a.workspaceCommand(&cobra.Command{
		Use:     "ls [NAME]",
		Short:   "List a workspace's artifacts",
		Example: "berth artifact ls fix",
	}, func(ctx context.Context, ws *client.Workspace, _ []string) error { return a.printArtifacts(ctx, ws) })
	return parent(&cobra.Command{
		Use:     "artifact",
		Short:   "Record and list what the work produced",
		Example: "berth artifact ls fix",
	}, add, list)
}

func (a *app) printArtifacts(ctx context.Context, ws *client.Workspace) error {
	w, err := ws.Info(ctx)
	if err != nil {
		return err
	}
	return a.print(map[string][]api.Artifact{"artifacts": w.Artifacts}, func(out io.Writer) {
		if len(w.Artifacts) == 0 {
			fmt.Fprintln(out, "no artifacts")
		}
		// A table would cut the address, which is what the user came for.
		for _, artifact := range w.Artifacts {
			line := strings.TrimSpace(artifact.Name + "  " + artifact.URI + "  " + artifact.MediaType)
			fmt.Fprintln(out, oneLine(line))
		}
	})
}
