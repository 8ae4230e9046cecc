package cli

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/config/tomlfile"
	"github.com/berth/berth/internal/state/record"
)

// addChoiceFlags adds what only a new workspace can choose.
func addChoiceFlags(cmd *cobra.Command, req *api.CreateRequest) {
	flags := cmd.Flags()
	flags.BoolVar(&req.Empty, "empty", false, "start with no repository and no files")
	flags.StringVar(&req.URL, "url", "", "fetch the repository at `URL` and start from it")
	flags.StringVar(&req.Image, "image", "", "run it in the container image `IMAGE`")
	flags.Float64Var(&req.Limits.CPUs, "cpus", 0, "limit it to `N` CPUs")
	flags.Var((*sizeFlag)(&req.Limits.MemoryBytes), "memory", "limit its memory to `SIZE`, such as 2GiB")
	flags.Int64Var(&req.Limits.Processes, "processes", 0, "limit it to `N` processes")
	flags.StringArrayVar(&req.Hosts, "host", nil, "let its commands reach `HOST`; may be repeated")
	flags.BoolVar(&req.OnlyHosts, "only-hosts", false, "close every host but those of --host")
}

// taskFlags are what a fork can choose too.
type taskFlags struct {
	env, labels []string
	ttl         ttlFlag
	onExpiry    string
}

func (t *taskFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&t.env, "env", nil, "store `NAME=VALUE`, or your NAME, for every command")
	flags.StringArrayVar(&t.labels, "label", nil, "label it `KEY=VALUE`, for berth ls --label")
	flags.Var(&t.ttl, "ttl", "save and remove it after `TIME`, such as 30m or 7d")
	flags.StringVar(&t.onExpiry, "on-expiry", "", onExpiryHelp)
}

const onExpiryHelp = "the `ACTION` when its time is over: remove or stop"

// read takes a variable that has no value from own, which keeps it off the command line.
func (t *taskFlags) read(own caller.Environ) (env []string, labels map[string]string, err error) {
	for i, entry := range t.env {
		if !strings.Contains(entry, "=") {
			value, set := own.Lookup(entry)
			if !set {
				return nil, nil, fault.New(fault.Invalid,
					"--env number %d has no value, and names no variable of yours", i+1).
					WithHint("write it as NAME=VALUE")
			}
			entry += "=" + value
		}
		env = append(env, entry)
	}
	labels, err = record.ParseLabels(t.labels)
	return env, labels, err
}

// ttlFlag is a time to live, written as in config.toml.
type ttlFlag tomlfile.Duration

func (t *ttlFlag) Set(text string) error { return (*tomlfile.Duration)(t).UnmarshalText([]byte(text)) }
func (*ttlFlag) Type() string            { return "duration" }
func (t *ttlFlag) String() string        { return tomlfile.Duration(*t).String() }

// ms rounds up, because zero is for ever.
func (t *ttlFlag) ms() int64 { return (time.Duration(*t) - 1).Milliseconds() + min(int64(*t), 1) }

// sizeFlag is a number of bytes, written as in config.toml.
type sizeFlag int64

func (s *sizeFlag) Set(text string) error { return (*tomlfile.Size)(s).UnmarshalText([]byte(text)) }
func (*sizeFlag) Type() string            { return "size" }
func (s *sizeFlag) String() string        { return strconv.FormatInt(int64(*s), 10) }

func (a *app) ttlCommand() *cobra.Command {
	var ttl ttlFlag
	var onExpiry string
	cmd := a.workspaceCommand(&cobra.Command{
		Use:   "ttl [NAME] TIME",
		Short: "Set a workspace's time to live, from now",
		Long: `Set how long a workspace has to live, from now; 0 is for ever. When the time is
over, berth saves its work and removes it, so berth revive can bring it back.
With --on-expiry stop it is stopped instead, and its next use resumes it. A
workspace whose work cannot be saved is kept.`,
		Example: `berth ttl fix 2h
berth ttl fix 15m --on-expiry stop
berth ttl fix 0`,
	}, func(ctx context.Context, ws *client.Workspace, _ []string) error {
		w, err := ws.SetTTL(ctx, api.TTLRequest{TTLMS: ttl.ms(), OnExpiry: api.Expiry(onExpiry)})
		if err != nil {
			return err
		}
		if w.Expires.IsZero() {
			return a.printf(w, "%s does not expire", w.Name)
		}
		return a.printf(w, "%s expires %s", w.Name, expiry(w))
	})
	cmd.PreRunE = func(_ *cobra.Command, args []string) error {
		if err := ttl.Set(args[len(args)-1]); err != nil {
			return fault.New(fault.Invalid, "%w", err)
		}
		return nil
	}
	cmd.Flags().StringVar(&onExpiry, "on-expiry", "", onExpiryHelp)
	return cmd
}

// expiry says when a workspace's time is over, and what follows.
func expiry(w api.Workspace) string {
	left := time.Until(w.Expires)
	switch {
	case left > 0 && w.OnExpiry == api.ExpireStop:
		return fmt.Sprintf("in %s, and is then stopped", left.Round(time.Second))
	case left > 0:
		return fmt.Sprintf("in %s, and is then saved and removed", left.Round(time.Second))
	case w.OnExpiry == api.ExpireStop:
		return age(w.Expires) + " ago; its next use starts its time again"
	}
	return age(w.Expires) + " ago; if it stays, berth rm --force says why"
}

func describeChoices(out io.Writer, w api.Workspace) {
	var labels, limits []string
	for _, key := range slices.Sorted(maps.Keys(w.Labels)) {
		labels = append(labels, key+"="+w.Labels[key])
	}
	if w.Limits.CPUs > 0 {
		limits = append(limits, fmt.Sprintf("%v CPUs", w.Limits.CPUs))
	}
	if w.Limits.MemoryBytes > 0 {
		limits = append(limits, tomlfile.Size(w.Limits.MemoryBytes).String())
	}
	if w.Limits.Processes > 0 {
		limits = append(limits, fmt.Sprintf("%d processes", w.Limits.Processes))
	}
	hosts := few(w.Hosts)
	if w.OnlyHosts && hosts == "" {
		hosts = "none"
	} else if w.OnlyHosts {
		hosts = "only " + hosts
	}
	for _, line := range [][2]string{
		{"home", w.Home}, {"url", w.URL}, {"image", w.Image}, {"labels", strings.Join(labels, ", ")},
		{"env", few(w.Env)}, {"limits", strings.Join(limits, ", ")}, {"hosts", hosts},
	} {
		if line[1] != "" {
			field(out, line[0], "%s", line[1])
		}
	}
	if !w.Expires.IsZero() {
		field(out, "expires", "%s", expiry(w))
	}
}

// noteShadowed warns if the name of a workspace that has no checkout means another here.
func (a *app) noteShadowed(ctx context.Context, w api.Workspace) {
	if !w.Empty && w.URL == "" {
		return
	}
	other, err := a.find(ctx, w.Name)
	if fault.Is(err, fault.Exists) || err == nil && other.ID() != w.ID {
		a.note("another workspace is called %s here; for this one, give the id %s in place of the name", w.Name, w.ID)
	}
}
