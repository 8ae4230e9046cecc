package create

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/internal/workspace/ready"
)

// maxVariables bounds a workspace's variables together. Linux takes 128 KiB for one.
const maxVariables = 120 << 10

// normalizeChoices checks what a task has chosen, and spells it as it is stored.
func normalizeChoices(
	ctx context.Context, m *workspace.Manager, req api.CreateRequest,
) (_ api.CreateRequest, err error) {
	req.URL, req.Image = strings.TrimSpace(req.URL), strings.TrimSpace(req.Image)
	if req.Image != "" && !config.IsImage(req.Image) {
		return req, fault.New(fault.Invalid, "%.200q is not the name of an image", req.Image).
			WithHint("write it like debian:12")
	}
	err = cmp.Or(checkSource(req), record.CheckLabels(req.Labels), config.CheckLimits(req.Limits),
		workspace.CheckTTL(api.TTLRequest{TTLMS: req.TTLMS, OnExpiry: req.OnExpiry}))
	if err == nil {
		req.Env, err = variables(req.Env)
	}
	if err == nil && len(req.Hosts) > 0 {
		req.Hosts, err = ready.Hosts(ctx, m, req.Hosts)
	}
	return req, err
}

// variables sorts entries by name and keeps the last of each. No error shows an entry,
// since a mistyped one may be all secret.
func variables(entries []string) (sorted []string, _ error) {
	byName, size := map[string]string{}, 0
	for i, entry := range entries {
		name, _, found := strings.Cut(entry, "=")
		odd := func(r rune) bool { return r <= ' ' || r > '~' }
		if !found || name == "" || strings.ContainsFunc(name, odd) || strings.ContainsRune(entry, 0) {
			return nil, fault.New(fault.Invalid, "variable number %d is not of the form NAME=value", i+1).
				WithHint("a name is ASCII without spaces, and a value has no NUL byte")
		}
		size += len(entry) - len(byName[name])
		byName[name] = entry
	}
	if size > maxVariables {
		return nil, fault.New(fault.Limit, "the variables come to more than %d KiB", maxVariables>>10).
			WithHint("put large values into files")
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		sorted = append(sorted, byName[name])
	}
	return sorted, nil
}

// choose records a normalized request's choices.
func choose(ctx context.Context, w *record.Workspace, req api.CreateRequest) {
	w.Labels, w.Allowed = req.Labels, req.Hosts
	w.Choices = record.Choices{
		Image: req.Image, Variables: req.Env, Limits: req.Limits, OnlyHosts: req.OnlyHosts,
		TTL: time.Duration(req.TTLMS) * time.Millisecond, OnExpiry: req.OnExpiry, Creator: caller.From(ctx).Token,
	}
	w.Request.Env, w.Request.Labels, w.Request.Hosts = nil, nil, nil // one copy is enough
}

// choiceDifference is [difference] for the choices. A time to live and hosts can be set
// again later, so a workspace that has others may still be the request's.
func choiceDifference(w record.Workspace, req api.CreateRequest) string {
	has, wants := w.Limits, req.Limits
	switch {
	case req.Image != "" && req.Image != w.SandboxImage():
		return fmt.Sprintf("does not run the image %s", req.Image)
	case slices.ContainsFunc(req.Env, func(entry string) bool { return !slices.Contains(w.Variables, entry) }):
		return "has other variables"
	case !w.HasLabels(req.Labels):
		return "has other labels"
	case cmp.Or(wants.CPUs, has.CPUs) != has.CPUs, cmp.Or(wants.MemoryBytes, has.MemoryBytes) != has.MemoryBytes,
		cmp.Or(wants.Processes, has.Processes) != has.Processes:
		return "has other limits"
	case req.OnlyHosts && !w.OnlyHosts && !w.Request.OnlyHosts:
		return "can reach other hosts"
	case req.TTLMS != 0 && w.TTL == 0 && w.Request.TTLMS == 0:
		return "has no time to live"
	}
	return ""
}

// forkChoices returns a source's choices with those of a request laid over them.
func forkChoices(
	ctx context.Context, cfg config.Config, source record.Workspace, req api.ForkRequest,
) (chosen api.CreateRequest, err error) {
	chosen = api.CreateRequest{
		Image: source.Image, Labels: map[string]string{}, Limits: source.Limits,
		Hosts: source.Allowed, OnlyHosts: source.OnlyHosts,
		TTLMS: cmp.Or(req.TTLMS, source.TTL.Milliseconds()), OnExpiry: cmp.Or(req.OnExpiry, source.OnExpiry),
	}
	maps.Copy(chosen.Labels, source.Labels)
	maps.Copy(chosen.Labels, req.Labels)
	maps.DeleteFunc(chosen.Labels, func(key, value string) bool { return value == "" && source.Labels[key] != "" })
	err = cmp.Or(record.CheckLabels(chosen.Labels),
		workspace.CheckTTL(api.TTLRequest{TTLMS: req.TTLMS, OnExpiry: req.OnExpiry}))
	if err == nil {
		chosen.Env, err = variables(req.Env)
	}
	if err == nil {
		chosen.Env, err = variables(slices.Concat(source.Variables, chosen.Env))
	}
	if err != nil || !caller.Bounded(ctx) {
		return chosen, err
	}
	// The source may be older than the bounds, or not a token's, and have left these open.
	bounds, err := cfg.AdmitTask(api.CreateRequest{})
	chosen.Limits = api.Limits{
		CPUs:        cmp.Or(source.Limits.CPUs, bounds.Limits.CPUs),
		MemoryBytes: cmp.Or(source.Limits.MemoryBytes, bounds.Limits.MemoryBytes),
		Processes:   cmp.Or(source.Limits.Processes, bounds.Limits.Processes),
	}
	if err == nil && bounds.TTLMS > 0 {
		chosen.TTLMS, err = cfg.Tasks.AdmitTTL(cmp.Or(req.TTLMS, min(chosen.TTLMS, bounds.TTLMS)))
	}
	return chosen, err
}
