package cli

import (
	"cmp"
	"context"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/ops"
	"github.com/berth/berth/internal/server/access"
	"github.com/berth/berth/internal/server/daemon"
	"github.com/berth/berth/internal/server/httpapi"
)

// adminOptions are the flags of the commands that set a server up. They work on
// its store directly, so they need no token and no running server.
type adminOptions struct{ store, tenant string }

func (o *adminOptions) addTo(cmd *cobra.Command) *cobra.Command {
	cmd.PersistentFlags().StringVar(&o.store, "store", "", storeUsage)
	cmd.PersistentFlags().StringVar(&o.tenant, "tenant", httpapi.DefaultTenant, "the `TENANT` to act on")
	return cmd
}

func (a *app) withStorage(ctx context.Context, o adminOptions, f func(daemon.Storage) error) error {
	if err := access.CheckName("tenant", o.tenant); err != nil {
		return err
	}
	if a.remote() {
		a.note("this command works on the store of this machine, whatever BERTH_SERVER says")
	}
	storage, err := daemon.OpenStorage(ctx, a.storeURL(o.store))
	if err != nil {
		return err
	}
	defer storage.Close()
	return f(storage)
}

type tokenOptions struct {
	adminOptions
	role     string
	lifetime time.Duration
}

func (a *app) tokenCommand() *cobra.Command {
	var o tokenOptions
	create := a.command(&cobra.Command{
		Use:   "create NAME",
		Short: "Make a token and print it, for the only time",
		Long: `Make a token and print it. Only its hash is kept. A reader looks; an agent also
makes workspaces and works in them; an operator also approves, trusts, merges,
pushes and removes.`,
		Example: "berth token create ci --role agent --expires 720h",
	}, func(ctx context.Context, args []string) error { return a.runTokenCreate(ctx, o, args[0]) })
	create.Flags().StringVar(&o.role, "role", string(ops.Agent), "its `ROLE`: reader, agent or operator")
	create.Flags().DurationVar(&o.lifetime, "expires", 0, "end it after `DURATION`")

	return o.addTo(parent(&cobra.Command{
		Use:     "token",
		Short:   "Manage the tokens of berth serve",
		Example: "berth token create ci --role agent",
	},
		create,
		a.command(&cobra.Command{
			Use: "ls", Short: "List a tenant's tokens", Example: "berth token ls --tenant shop",
		}, func(ctx context.Context, _ []string) error { return a.runTokenLs(ctx, o) }),
		a.command(&cobra.Command{
			Use: "revoke NAME", Short: "Refuse a token's requests from now on", Example: "berth token revoke ci",
		}, func(ctx context.Context, args []string) error { return a.runTokenRevoke(ctx, o, args[0]) }),
		a.clientCommand(&cobra.Command{
			Use: "whoami", Short: "Ask the server whose BERTH_TOKEN is", Example: "berth token whoami",
		}, func(ctx context.Context, c *client.Client, _ []string) error {
			who, err := c.Identity(ctx)
			if err != nil {
				return err
			}
			return a.printf(who, "%s has the role %s in the tenant %s", who.Name, who.Role, who.Tenant)
		}),
	))
}

func (a *app) runTokenCreate(ctx context.Context, o tokenOptions, name string) error {
	who := access.Identity{Name: name, Tenant: o.tenant, Role: ops.Role(o.role)}
	token := access.Token{Identity: who, Created: time.Now()}
	if o.lifetime < 0 {
		return fault.New(fault.Invalid, "--expires cannot be %s", o.lifetime).
			WithHint("give a time from now, such as 720h")
	} else if o.lifetime > 0 {
		token.Expires = token.Created.Add(o.lifetime)
	}
	if err := token.Check(); err != nil {
		return err
	}
	return a.withStorage(ctx, o.adminOptions, func(s daemon.Storage) error {
		secret, err := access.Tokens{Store: s.Store}.Create(ctx, token)
		if err != nil {
			return err
		}
		return a.printf(struct {
			access.Token
			Secret string `json:"token"`
		}{token, secret}, "%s", secret)
	})
}

func (a *app) runTokenLs(ctx context.Context, o tokenOptions) error {
	return a.withStorage(ctx, o.adminOptions, func(s daemon.Storage) error {
		tokens, err := access.Tokens{Store: s.Store}.List(ctx, o.tenant)
		if err != nil {
			return err
		}
		var rows [][]string
		for _, token := range tokens {
			expires := "never"
			if !token.Expires.IsZero() {
				expires = token.Expires.Local().Format(time.DateTime)
			}
			rows = append(rows, []string{token.Name, string(token.Role), age(token.Created), expires})
		}
		return a.print(map[string][]access.Token{"tokens": tokens}, func(w io.Writer) {
			a.table(w, []string{"NAME", "ROLE", "AGE", "EXPIRES"}, rows)
		})
	})
}

func (a *app) runTokenRevoke(ctx context.Context, o tokenOptions, name string) error {
	return a.withStorage(ctx, o.adminOptions, func(s daemon.Storage) error {
		err := access.Tokens{Store: s.Store}.Revoke(ctx, o.tenant, name)
		if err != nil {
			return err
		}
		return a.printf(map[string]string{"name": name, "tenant": o.tenant}, "revoked %s", name)
	})
}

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
