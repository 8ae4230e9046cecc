// Package doctor finds out what a new local workspace would get on this
// machine, by starting a real sandbox, and says how to get the rest.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/config/machine"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/guest/sandbox"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/state/statedir"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/provider"
)

// Run examines the local provider under the operator's present settings. It fails
// only when it cannot look. What it finds wrong is in the result.
func Run(ctx context.Context, m *workspace.Manager, req api.DoctorRequest) (api.Diagnosis, error) {
	cfg, err := m.Settings.Current()
	if err != nil {
		return api.Diagnosis{}, err
	}
	local, err := m.Provider(provider.Local)
	if err != nil {
		return api.Diagnosis{}, err
	}
	site := m.Dirs.Site()
	demanded := cmp.Or(cfg.Sandbox.Require, req.Sandbox)
	instance, err := trial(ctx, local, site, demanded, cfg.Sandbox.Fallback)
	if err != nil && !fault.Is(err, fault.SandboxUnavailable) {
		return api.Diagnosis{}, err
	}
	gitCheck := checkGit(ctx)
	d := api.Diagnosis{
		Usable: err == nil && gitCheck.OK, Sandbox: instance.Level, Guarantees: guarantees(instance, cfg.Limits),
	}
	level := api.Finding{Name: "sandbox", Detail: instance.Level}
	switch {
	case err != nil:
		level.Detail = err.Error()
	case instance.Level == strongest():
		level.OK = true
	case demanded != "":
		level.Detail = instance.Level + ", as demanded"
	default:
		_, why := trial(ctx, local, site, strongest(), "")
		level.Detail = fmt.Sprintf("%s, because %v", instance.Level, why)
	}
	if !level.OK {
		level.Remedy, d.Fixes = strongestRemedy(machine.This(), demanded)
	}
	if err != nil && demanded == "" {
		weaker, _ := trial(ctx, local, site, sandbox.Landlock, "") // it has no level if it does not start
		d.Fallback = weaker.Level
	}
	if d.Fallback != "" {
		level.Remedy += "; or accept a weaker sandbox: berth doctor --accept " + d.Fallback
	}
	d.Checks = []api.Finding{level, gitCheck}
	if gitCheck.OK && req.Dir != "" {
		d.Checks = append(d.Checks, checkHooks(ctx, req.Dir)...)
	}
	return d, nil
}

// trial starts and ends a sandbox on the file system that workspaces use.
func trial(
	ctx context.Context, local provider.Provider, site statedir.Site, level, fallback string,
) (_ provider.Instance, err error) {
	path, err := os.MkdirTemp(string(site), "doctor-")
	if err != nil {
		return provider.Instance{}, statedir.Unusable(err)
	}
	dir := record.Dir(path)
	spec := provider.Spec{
		Place: provider.Place{Workspace: filepath.Base(path), Dir: path},
		Root:  dir.Work(), Home: dir.Home(), Temp: dir.Temp(),
		Hide: []string{string(site)}, HostEnv: caller.Pinned(caller.Env(ctx)), Level: level, Fallback: fallback,
	}
	defer func() {
		err = errors.Join(err, local.Teardown(context.WithoutCancel(ctx), spec.Place, provider.Destroy),
			os.RemoveAll(path))
	}()
	err = errors.Join(os.Mkdir(spec.Root, 0o700), os.Mkdir(spec.Home, 0o700), os.Mkdir(spec.Temp, 0o700))
	if err != nil {
		return provider.Instance{}, err
	}
	instance, err := local.Provision(ctx, spec)
	if err != nil {
		return provider.Instance{}, err
	}
	return instance, instance.Stream.Close()
}

func strongest() string {
	if runtime.GOOS == "darwin" {
		return sandbox.Seatbelt
	}
	return sandbox.Namespaces
}

// strongestRemedy says how to get the strongest level, and which changes to the
// machine that takes.
func strongestRemedy(m machine.Machine, demanded string) (string, []api.Fix) {
	fixes := m.Fixes()
	switch {
	case demanded != "" && demanded != strongest():
		return "unset BERTH_SANDBOX, and remove sandbox.require from config.toml", nil
	case runtime.GOOS == "darwin":
		return "run berth outside any other sandbox, or use --provider docker", nil
	case len(fixes) > 0:
		return "berth doctor --fix", fixes
	case m.NeedsAnotherPath():
		return "move berth to a path that an AppArmor profile can name, such as /usr/local/bin, and try again", nil
	}
	return "use Linux 5.12 or later with user namespaces; a container must allow them, and must not mask /proc", nil
}

func guarantees(instance provider.Instance, limits config.Limits) []api.Finding {
	stronger := "get the namespaces level, or use --provider docker"
	if runtime.GOOS == "darwin" {
		stronger = "use --provider docker"
	}
	var findings []api.Finding
	for _, g := range []struct {
		name          provider.Guarantee
		held, lacking string
	}{
		{provider.WritesConfined, "only the workspace can be written", "files outside the workspace can be changed"},
		{provider.HomeHidden, "your home and other workspaces cannot be read", "your home can be read"},
		{provider.NetworkClosed, "the only way out is the proxy", "commands can connect without the proxy"},
		{provider.SocketsHidden, "the host's unix sockets are out of reach", "the host's unix sockets can be used"},
		{provider.OwnLocalhost, "each workspace has its own ports", "ports are shared with the host"},
		{provider.OwnProcesses, "other processes cannot be seen", "other processes can be seen"},
		{provider.OwnMounts, "private /tmp, warm caches, .git left alone",
			"no /tmp; your own git reads the sandbox's index"},
	} {
		finding := api.Finding{Name: string(g.name), OK: true, Detail: g.held}
		if instance.Level == "" || slices.Contains(instance.Lacks, g.name) {
			finding = api.Finding{Name: string(g.name), Detail: g.lacking, Remedy: stronger}
		}
		findings = append(findings, finding)
	}
	return append(findings, checkLimits(limits))
}

func checkLimits(limits config.Limits) api.Finding {
	finding := api.Finding{Name: string(provider.ResourceLimits)}
	switch {
	case !sandbox.Limit("", provider.Limits{Processes: 1, MemoryBytes: 1, CPUs: limits.CPUs}).Delegated():
		finding.Detail = "cgroups are not delegated, so limits are not enforced"
		finding.Remedy = "start the daemon with systemd-run --user --scope berth ls, or use --provider docker"
	case limits.Processes == 0 && limits.Memory == 0 && limits.CPUs == 0:
		finding.OK, finding.Detail = true, "cgroups are delegated; config.toml sets no limit"
	default:
		finding.OK, finding.Detail = true, "cgroups are delegated"
	}
	return finding
}

func checkGit(ctx context.Context) api.Finding {
	version, err := git.Version(ctx)
	if err != nil {
		return api.Finding{Name: "git", Detail: err.Error(), Remedy: fault.From(err).Hint}
	}
	return api.Finding{Name: "git", OK: true, Detail: version}
}

// checkHooks finds nothing outside a repository.
func checkHooks(ctx context.Context, dir string) []api.Finding {
	repo, err := git.Discover(ctx, dir)
	if err != nil {
		return nil
	}
	settings, err := repo.Git().Config(ctx)
	if err != nil {
		return []api.Finding{{Name: "hooks", Detail: err.Error()}}
	}
	var details, remedies []string
	if hooks := settings["core.hookspath"]; hooks != "" && !filepath.IsAbs(hooks) && !strings.HasPrefix(hooks, "~") {
		details = append(details, fmt.Sprintf(
			"core.hooksPath is relative (%s): your own git commit in a workspace runs hooks that the sandbox can write",
			hooks))
		remedies = append(remedies, "commit there with berth exec NAME -- git commit, or read the hooks first")
	}
	if keys := strings.Join(settings.RunsFromTree(repo.Root), ", "); keys != "" {
		details = append(details,
			"your own git in a workspace, even git status, can run a file that the sandbox can write, through "+keys)
		remedies = append(remedies, "give the file's absolute path in your checkout for "+keys)
	}
	if len(details) == 0 {
		return []api.Finding{{Name: "hooks", OK: true, Detail: "your git runs no hook that a sandbox can write"}}
	}
	return []api.Finding{{Name: "hooks", Detail: strings.Join(details, "; "), Remedy: strings.Join(remedies, "; ")}}
}
