package readiness

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"mvdan.cc/sh/v3/syntax"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/explain"
	"github.com/berth/berth/internal/config/contract"
	"github.com/berth/berth/internal/network/proxy"
	"github.com/berth/berth/internal/prepare/trust"
	"github.com/berth/berth/internal/protocol/wire"
)

// blame says who has to act on a command that failed, and how.
func (r *Runner) blame(ctx context.Context, step api.Step, blocked []proxy.Blocked) (api.Party, string) {
	if step.ExitCode == exitNotFound {
		if program := r.missingProgram(ctx, step.Command); program != "" {
			return api.PartyOperator, fmt.Sprintf("the sandbox has no program %s: "+
				"install it, or make the workspace from a shell that has it on PATH", program)
		}
	}
	if withheld := r.Lease.Record().Withheld; !trust.None(withheld) {
		return api.PartyOperator, fmt.Sprintf("it ran without %s; to grant that: berth trust", explain.Access(withheld))
	}
	lent, credentials := r.registryLogins()
	if wantsLogin(step, len(blocked) > 0) {
		return api.PartyOperator,
			cmp.Or(r.unsetSecrets(ctx, step.Phase), refusedLogin(step, lent), loginRemedy(step, credentials))
	}
	if len(blocked) > 0 {
		return r.blameBlocked(blocked)
	}
	if party, hint := blameFetch(step, credentials); party != "" {
		return party, hint
	}
	switch unset := r.unsetSecrets(ctx, step.Phase); {
	case unset != "":
		return api.PartyOperator, unset
	case step.ExitCode == exitTimedOut:
		return api.PartyRepository, "if it needs longer, raise its time limit in " + r.file()
	case step.ExitCode == exitNotExecutable:
		return api.PartyRepository, "make its script executable (chmod +x), and commit that"
	case step.ExitCode == exitNotFound:
		return api.PartyRepository, "something that it runs is not in the workspace: " +
			"commit it, carry it or install it in a set-up step"
	case isSkew(step):
		return api.PartyRepository, r.skewRemedy()
	}
	return api.PartyRepository, "fix the code, or the step in " + r.file()
}

// file names the place where the contract is changed.
func (r *Runner) file() string {
	if r.contract.Inferred {
		return "the " + contract.FileName + " that berth init writes"
	}
	return contract.FileName
}

// unsetSecrets returns a remedy if the caller lacks some of the contract's secrets.
func (r *Runner) unsetSecrets(ctx context.Context, phase api.Phase) string {
	wanted := slices.Clone(r.contract.Secrets)
	if phase == api.PhaseSetup {
		wanted = append(wanted, r.contract.SetupSecrets...)
	}
	unset := slices.DeleteFunc(wanted, func(name string) bool {
		value, _ := caller.From(ctx).Secrets.Lookup(name)
		return value != ""
	})
	if len(unset) == 0 {
		return ""
	}
	return fmt.Sprintf("it ran without %s: set that in the environment that berth is run from",
		strings.Join(unset, ", "))
}

// blameBlocked gives one command for all the hosts that can be allowed.
func (r *Runner) blameBlocked(blocked []proxy.Blocked) (api.Party, string) {
	all := blocked[0]
	all.Hosts = allowable(blocked)
	if len(all.Hosts) == 0 {
		return api.PartyOperator, fmt.Sprintf("the sandbox blocked %s because %s", all.Target, all.Reason)
	}
	hint := fmt.Sprintf("the sandbox blocked %s; to allow it: %s", all.Target, all.Command())
	if r.contract.Inferred {
		return api.PartyOperator, hint
	}
	return api.PartyRepository, hint + "; for every clone, add it to hosts under [sandbox] in " + contract.FileName
}

func allowable(blocked []proxy.Blocked) (hosts []string) {
	for _, b := range blocked {
		for _, host := range b.Hosts {
			if !slices.Contains(hosts, host) {
				hosts = append(hosts, host)
			}
		}
	}
	return hosts
}

// missingProgram returns a program that a line looks for on PATH in vain, or "".
func (r *Runner) missingProgram(ctx context.Context, line string) string {
	wanted := slices.DeleteFunc(programs(line), func(name string) bool { return strings.Contains(name, "/") })
	name, _ := r.probe(ctx, r.tree,
		`for name; do command -v -- "$name" >/dev/null || { printf %s "$name"; break; }; done`, wanted)
	if !slices.Contains(wanted, name) {
		return ""
	}
	return name
}

// programs lists the commands that a line names outright.
func programs(line string) (names []string) {
	file, err := syntax.NewParser().Parse(strings.NewReader(line), "")
	if err != nil {
		return nil
	}
	for node := range syntax.Preorder(file) {
		if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 0 && call.Args[0].Lit() != "" {
			names = append(names, call.Args[0].Lit())
		}
	}
	return names
}

// probe runs a short script of berth's own, and returns the start of its output.
func (r *Runner) probe(ctx context.Context, dir, script string, args []string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	result, err := wire.Run(ctx, r.Guest, wire.Command{
		Argv: slices.Concat([]string{"sh", "-c", "exec >&2; " + script, "sh"}, args), Dir: dir, Env: r.Env,
	})
	return string(result.Stderr), err
}
