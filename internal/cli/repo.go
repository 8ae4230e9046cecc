package cli

import (
	"cmp"
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/berth/berth/internal/server/access"
	"github.com/berth/berth/internal/server/daemon"
)

func (a *app) repoCommand() *cobra.Command {
	var o adminOptions
	return o.addTo(parent(&cobra.Command{
		Use:   "repo",
		Short: "Manage the repositories that berth serve offers",
		Long: `A server's callers can use only the repositories registered for their tenant,
and name one with -C or BERTH_REPO. One that is registered by URL is cloned on
first use and fetched for each new workspace, by the server's own account.`,
		Example: "berth repo add shop git@example.com:acme/shop.git",
	},
		a.command(&cobra.Command{
			Use: "add NAME PATH|URL", Short: "Register a repository", Example: "berth repo add shop /srv/shop",
		}, func(ctx context.Context, args []string) error { return a.runRepoAdd(ctx, o, args[0], args[1]) }),
		a.command(&cobra.Command{
			Use: "ls", Short: "List a tenant's repositories", Example: "berth repo ls",
		}, func(ctx context.Context, _ []string) error { return a.runRepoLs(ctx, o) }),
		a.command(&cobra.Command{
			Use: "rm NAME", Short: "Withdraw a repository; its files and workspaces stay",
			Example: "berth repo rm shop",
		}, func(ctx context.Context, args []string) error { return a.runRepoRm(ctx, o, args[0]) }),
	))
}

func (a *app) runRepoAdd(ctx context.Context, o adminOptions, name, location string) (err error) {
	if !access.IsURL(location) {
		location, err = a.path(location)
		if err != nil {
			return err
		}
	}
	repo, err := access.NewRepository(ctx, name, location)
	if err != nil {
		return err
	}
	return a.withStorage(ctx, o, func(s daemon.Storage) error {
		if err := s.Repositories().Add(ctx, o.tenant, repo); err != nil {
			return err
		}
		return a.printf(repo, "registered %s for tenant %s", name, o.tenant)
	})
}

func (a *app) runRepoLs(ctx context.Context, o adminOptions) error {
	return a.withStorage(ctx, o, func(s daemon.Storage) error {
		repos, err := s.Repositories().List(ctx, o.tenant)
		if err != nil {
			return err
		}
		var rows [][]string
		for _, repo := range repos {
			rows = append(rows, []string{repo.Name, cmp.Or(repo.URL, repo.Path)})
		}
		return a.print(map[string][]access.Repository{"repositories": repos}, func(w io.Writer) {
			a.table(w, []string{"NAME", "LOCATION"}, rows)
		})
	})
}

func (a *app) runRepoRm(ctx context.Context, o adminOptions, name string) error {
	return a.withStorage(ctx, o, func(s daemon.Storage) error {
		if err := s.Repositories().Remove(ctx, o.tenant, name); err != nil {
			return err
		}
		return a.printf(map[string]string{"name": name, "tenant": o.tenant}, "withdrew %s", name)
	})
}
