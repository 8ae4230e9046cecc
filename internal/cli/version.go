package cli

import (
	"context"
	"runtime"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth/berth/internal/base/build"
)

func (a *app) versionCommand() *cobra.Command {
	return a.command(&cobra.Command{Use: "version", Short: "Print which build this is", Example: "berth version"},
		a.runVersion)
}

func (a *app) runVersion(context.Context, []string) error {
	v := struct {
		build.Info
		Go       string `json:"go"`
		Platform string `json:"platform"`
	}{build.Current(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
	built := v.Time.Format(time.DateOnly)
	if !strings.Contains(v.Version, short(v.Commit)) { // a tag does not name its commit
		built = short(v.Commit) + ", " + built
	}
	return a.printf(v, "berth %s (%s, %s, %s)", v.Version, built, v.Go, v.Platform)
}
