package cli

import (
	"context"
	"io"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/config/tomlfile"
)

type quotaOptions struct {
	adminOptions
	workspaces   int
	cpus         float64
	memory, disk sizeFlag
}

func (a *app) quotaCommand() *cobra.Command {
	var o quotaOptions
	set := &cobra.Command{
		Use:   "set",
		Short: "Change a tenant's quota",
		Long: `Change the given parts of a tenant's quota; 0 lifts one. CPUs and memory are the
sum of the limits of the workspaces that are not stopped. Nothing that runs
already is stopped.`,
		Example: "berth quota set --tenant shop --workspaces 20 --cpus 16 --memory 32GiB",
	}
	a.command(set, func(ctx context.Context, _ []string) error { return a.runQuotaSet(ctx, o, set.Flags()) })
	set.Flags().IntVar(&o.workspaces, "workspaces", 0, "allow `N` that have not been removed")
	set.Flags().Float64Var(&o.cpus, "cpus", 0, "allow `N` CPUs")
	set.Flags().Var(&o.memory, "memory", "allow `SIZE` of memory, such as 32GiB")
	set.Flags().Var(&o.disk, "disk", "allow `SIZE` of files and checkpoints")
	set.MarkFlagsOneRequired("workspaces", "cpus", "memory", "disk")

	var show *cobra.Command
	show = a.command(&cobra.Command{
		Use:   "show",
		Short: "Show a tenant's quota",
		Long: `Show a tenant's quota. With BERTH_SERVER it also says how much is in use, and
any token can ask about its own tenant.`,
		Example: "berth quota show",
	}, func(ctx context.Context, _ []string) error {
		return a.runQuotaShow(ctx, o.adminOptions, a.remote() && !show.Flags().Changed("tenant") && o.store == "")
	})
	return o.addTo(parent(&cobra.Command{
		Use: "quota", Short: "Manage the quotas of berth serve's tenants", Example: "berth quota set --workspaces 20",
	}, set, show))
}

func (a *app) runQuotaSet(ctx context.Context, o quotaOptions, flags *pflag.FlagSet) error {
	return a.withTenant(ctx, o.adminOptions, func(t administered) error {
		q, err := t.Quota(ctx)
		if err != nil {
			return err
		}
		if flags.Changed("workspaces") {
			q.Quota.Workspaces = o.workspaces
		}
		if flags.Changed("cpus") {
			q.Quota.CPUs = o.cpus
		}
		if flags.Changed("memory") {
			q.Quota.MemoryBytes = int64(o.memory)
		}
		if flags.Changed("disk") {
			q.Quota.DiskBytes = int64(o.disk)
		}
		if err := t.SetQuota(ctx, q.Quota); err != nil {
			return err
		}
		return a.printQuota(q)
	})
}

func (a *app) runQuotaShow(ctx context.Context, o adminOptions, own bool) error {
	show := func(q api.Quota, err error) error {
		if err != nil {
			return err
		}
		return a.printQuota(q)
	}
	if !own {
		return a.withTenant(ctx, o, func(t administered) error { return show(t.Quota(ctx)) })
	}
	c, err := a.client(ctx)
	if err != nil {
		return err
	}
	return show(c.Quota(ctx))
}

func (a *app) printQuota(q api.Quota) error {
	amounts := func(r api.Resources) []string {
		return []string{
			strconv.Itoa(r.Workspaces), strconv.FormatFloat(r.CPUs, 'f', -1, 64),
			tomlfile.Size(r.MemoryBytes).String(), tomlfile.Size(r.DiskBytes).String(),
		}
	}
	limits, zero := amounts(q.Quota), amounts(api.Resources{})
	heading := []string{"RESOURCE", "QUOTA"}
	if q.Used != nil {
		heading = append(heading, "USED")
	}
	var rows [][]string
	for i, name := range []string{"workspaces", "cpus", "memory", "disk"} {
		row := []string{name, limits[i]}
		if limits[i] == zero[i] {
			row[1] = "none"
		}
		if q.Used != nil {
			row = append(row, amounts(*q.Used)[i])
		}
		rows = append(rows, row)
	}
	return a.print(q, func(w io.Writer) { a.table(w, heading, rows) })
}
