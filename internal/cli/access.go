package cli

import (
	"cmp"
	"context"
	"io"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/httpwire"
	"github.com/berth/berth/internal/protocol/ops"
	"github.com/berth/berth/internal/server/access"
	"github.com/berth/berth/internal/server/daemon"
	"github.com/berth/berth/internal/server/httpapi"
)

// adminOptions are the flags of the commands that set a server up. Without BERTH_SERVER
// they work on its store directly, and so need no token and no running server.
type adminOptions struct{ store, tenant string }

// administered is a tenant, in a store or behind a server.
type administered interface {
	CreateToken(ctx context.Context, req api.TokenRequest) (api.IssuedToken, error)
	Tokens(ctx context.Context) (api.TokenList, error)
	RevokeToken(ctx context.Context, name string) error
	Register(ctx context.Context, req api.RegisterRequest) (api.Registration, error)
	Repositories(ctx context.Context) (api.RegistrationList, error)
	Withdraw(ctx context.Context, name string) error
	Quota(ctx context.Context) (api.Quota, error)
	SetQuota(ctx context.Context, limit api.Resources) error
}

func (o *adminOptions) addTo(cmd *cobra.Command) *cobra.Command {
	cmd.PersistentFlags().StringVar(&o.store, "store", "", storeUsage)
	cmd.PersistentFlags().StringVar(&o.tenant, "tenant", httpapi.DefaultTenant, "the `TENANT` to act on")
	return cmd
}

func (a *app) withTenant(ctx context.Context, o adminOptions, f func(administered) error) error {
	if err := access.CheckName("tenant", o.tenant); err != nil {
		return err
	}
	if a.remote() && o.store == "" {
		c, err := a.client(ctx)
		if err != nil {
			return err
		}
		if !a.ownsServerStore(ctx, c.Tenant(o.tenant)) {
			return f(c.Tenant(o.tenant))
		}
		a.note("the server does not take this token for an admin's, so this works on the store of this machine")
	}
	storage, err := daemon.OpenStorage(ctx, a.storeURL(o.store))
	if err != nil {
		return err
	}
	defer storage.Close()
	tenant, err := access.OpenTenant(storage.Store, o.tenant)
	if err != nil {
		return err
	}
	return f(tenant)
}

// ownsServerStore reports whether this seems to be the server's own shell, which needs no
// admin's token: the server will not do it, and is on this machine or its store is named.
func (a *app) ownsServerStore(ctx context.Context, tenant client.Tenant) bool {
	server, err := url.Parse(strings.TrimSpace(a.env.Get("BERTH_SERVER")))
	if err != nil || !httpwire.Loopback(server.Host) && a.storeURL("") == "" {
		return false
	}
	_, err = tenant.Tokens(ctx)
	return err != nil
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
pushes and removes. An admin also manages the tokens, repositories and quotas
of every tenant, and so can run these commands with BERTH_SERVER.`,
		Example: "berth token create ci --role agent --expires 720h",
	}, func(ctx context.Context, args []string) error { return a.runTokenCreate(ctx, o, args[0]) })
	create.Flags().StringVar(&o.role, "role", string(ops.Agent), "its `ROLE`: reader, agent, operator or admin")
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
			Use: "revoke NAME", Short: "Refuse a token, and end its open requests", Example: "berth token revoke ci",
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
	if o.lifetime < 0 {
		return fault.New(fault.Invalid, "--expires cannot be %s", o.lifetime).
			WithHint("give a time from now, such as 720h")
	}
	req := api.TokenRequest{Tenant: o.tenant, Name: name, Role: o.role, TTLMS: o.lifetime.Milliseconds()}
	if o.lifetime%time.Millisecond > 0 {
		req.TTLMS++
	}
	if _, err := access.NewToken(req); err != nil {
		return err
	}
	return a.withTenant(ctx, o.adminOptions, func(t administered) error {
		token, err := t.CreateToken(ctx, req)
		if err != nil {
			return err
		}
		return a.printf(token, "%s", token.Secret)
	})
}

func (a *app) runTokenLs(ctx context.Context, o tokenOptions) error {
	return a.withTenant(ctx, o.adminOptions, func(t administered) error {
		list, err := t.Tokens(ctx)
		if err != nil {
			return err
		}
		var rows [][]string
		for _, token := range list.Tokens {
			expires := "never"
			if !token.Expires.IsZero() {
				expires = token.Expires.Local().Format(time.DateTime)
			}
			rows = append(rows, []string{token.Name, token.Role, age(token.Created), expires})
		}
		return a.print(list, func(w io.Writer) {
			a.table(w, []string{"NAME", "ROLE", "AGE", "EXPIRES"}, rows)
		})
	})
}

func (a *app) runTokenRevoke(ctx context.Context, o tokenOptions, name string) error {
	return a.withTenant(ctx, o.adminOptions, func(t administered) error {
		err := t.RevokeToken(ctx, name)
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
	return a.withTenant(ctx, o, func(t administered) error {
		repo, err := t.Register(ctx, api.RegisterRequest{Name: name, Location: location})
		if err != nil {
			return err
		}
		return a.printf(repo, "registered %s for tenant %s", name, o.tenant)
	})
}

func (a *app) runRepoLs(ctx context.Context, o adminOptions) error {
	return a.withTenant(ctx, o, func(t administered) error {
		list, err := t.Repositories(ctx)
		if err != nil {
			return err
		}
		var rows [][]string
		for _, repo := range list.Repositories {
			rows = append(rows, []string{repo.Name, cmp.Or(repo.URL, repo.Path)})
		}
		return a.print(list, func(w io.Writer) {
			a.table(w, []string{"NAME", "LOCATION"}, rows)
		})
	})
}

func (a *app) runRepoRm(ctx context.Context, o adminOptions, name string) error {
	return a.withTenant(ctx, o, func(t administered) error {
		if err := t.Withdraw(ctx, name); err != nil {
			return err
		}
		return a.printf(map[string]string{"name": name, "tenant": o.tenant}, "withdrew %s", name)
	})
}
