package e2b

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/protocol/httpwire"
)

const (
	// baseTemplate is the SDKs' default, which is there even if the operator names none.
	baseTemplate = "base"
	// envdVersion tells the SDKs which features the sandbox's own API has.
	envdVersion = "0.6.4"
	userName    = "user"
)

type createRequest struct {
	TemplateID string            `json:"templateID"`
	Timeout    seconds           `json:"timeout"`
	Metadata   map[string]string `json:"metadata"`
	EnvVars    map[string]string `json:"envVars"`
	AutoPause  bool              `json:"autoPause"`
	AutoResume struct {
		Enabled bool `json:"enabled"`
	} `json:"autoResume"`
	Internet *bool    `json:"allow_internet_access"`
	Network  *network `json:"network"`
	// Secure cannot be turned off.
	Secure bool `json:"secure"`

	// The rest are known only to be refused.
	AutoPauseMemory bool              `json:"autoPauseMemory"`
	MCP             json.RawMessage   `json:"mcp"`
	IAM             json.RawMessage   `json:"iam"`
	VolumeMounts    []json.RawMessage `json:"volumeMounts"`
}

func (r createRequest) check() error {
	switch {
	case r.MCP != nil:
		return unsupported("MCP gateway", "start MCP servers as commands, or use berth's own at /v1/mcp")
	case r.IAM != nil:
		return unsupported("workload identity (iam)", "leave it out")
	case len(r.VolumeMounts) > 0:
		return unsupported("volumes", "upload the files, or start from a snapshot")
	case r.AutoResume.Enabled && !r.AutoPause:
		return fault.New(fault.Invalid, "only a sandbox that pauses at its time-out can resume by itself")
	}
	return nil
}

// connection is what an SDK needs to use a sandbox.
type connection struct {
	SandboxID    string `json:"sandboxID"`
	TemplateID   string `json:"templateID"`
	ClientID     string `json:"clientID"`
	EnvdVersion  string `json:"envdVersion"`
	AccessToken  string `json:"envdAccessToken"`
	TrafficToken string `json:"trafficAccessToken,omitempty"`
	Domain       string `json:"domain"`
}

// domain is never empty, or the SDKs would send a port's traffic to E2B's own.
func (s *Server) domain() string { return cmp.Or(s.Domain, "no-preview-domain.invalid") }

// connection gives the caller an access token, and stores the entry if that is new.
func (c *call) connection(ctx context.Context, e *entry) (connection, error) {
	var secret string
	err := c.registry.update(ctx, e, func(e *entry) (added bool) {
		secret, added = e.grantTo(c.digest)
		return added
	})
	answer := connection{
		SandboxID: e.id(), TemplateID: e.Template, ClientID: "berth", EnvdVersion: envdVersion,
		AccessToken: secret, Domain: c.domain(),
	}
	if e.Network.private() {
		answer.TrafficToken = trafficToken(secret)
	}
	return answer, err
}

// register makes a new workspace a sandbox. If a crash comes first, its time-out ends it.
func (c *call) register(ctx context.Context, ws *berth.Workspace, chosen settings) (connection, error) {
	e := entry{Tenant: c.who.Tenant, Workspace: ws.ID(), settings: chosen}
	if c.Domain != "" && !chosen.Network.private() {
		e.Key = keyMark + strings.ToLower(rand.Text())
	}
	return c.connection(ctx, &e)
}

func create(ctx context.Context, c *call) error {
	req, err := decode[createRequest](c.body)
	if err != nil {
		return err
	}
	ttl, err := c.timeToLive(req.Timeout)
	if err := cmp.Or(err, req.check(), c.refuseMemory(req.AutoPauseMemory)); err != nil {
		return err
	}
	chosen := settings{
		Template: cmp.Or(req.TemplateID, baseTemplate), AutoPause: req.AutoPause, AutoResume: req.AutoResume.Enabled,
		Internet: req.Internet, Network: req.Network,
	}
	reach, err := chosen.reach()
	if err != nil {
		return err
	}
	env, err := variables(req.EnvVars)
	if err != nil {
		return err
	}
	ws, err := c.makeWorkspace(ctx, chosen.Template, api.CreateRequest{
		Name: c.newName(), Env: env, Labels: req.Metadata, Hosts: reach.Hosts, OnlyHosts: reach.OnlyHosts,
		TTLMS: ttl, OnExpiry: chosen.expiry(),
	})
	if err != nil {
		return err
	}
	answer, err := c.register(ctx, ws, chosen)
	if err != nil {
		return errors.Join(err, discard(context.WithoutCancel(ctx), ws))
	}
	return c.reply(http.StatusCreated, answer)
}

// newName follows from an idempotency key if there is one. The library then finds the
// workspace that the first request made.
func (c *call) newName() string {
	key := c.r.Header.Get(httpwire.IdempotencyHeader)
	if key == "" {
		return randomName("e2b")
	}
	return fmt.Sprintf("e2b-%.12x", sha256.Sum256([]byte(c.who.Name+"/"+key)))
}

func randomName(prefix string) string { return prefix + "-" + strings.ToLower(rand.Text()[:12]) }

func variables(values map[string]string) (env []string, _ error) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if name == "" || strings.Contains(name, "=") {
			return nil, fault.New(fault.Invalid, "%.80q is not the name of a variable; nothing was done", name)
		}
		env = append(env, name+"="+values[name])
	}
	return env, nil
}

// templates are the operator's, with the one that is always there.
func (s *Server) templates() (map[string]config.Template, error) {
	cfg, err := s.Settings.Current()
	all := map[string]config.Template{baseTemplate: {}}
	maps.Copy(all, cfg.E2B.Templates)
	return all, err
}

// makeWorkspace completes a request from a template or a snapshot, and carries it out.
func (c *call) makeWorkspace(ctx context.Context, name string, req api.CreateRequest) (*berth.Workspace, error) {
	templates, err := c.templates()
	if err != nil {
		return nil, err
	}
	if template, known := templates[strings.TrimSuffix(name, defaultTag)]; known {
		return c.fromTemplate(ctx, template, req)
	}
	saved, err := c.snapshots().find(ctx, name)
	if fault.Is(err, fault.NotFound) {
		return nil, fault.New(fault.NotFound, "there is no template or snapshot %.80q; nothing was made", name).
			WithHint("this server's templates are %s; its operator can add one under [e2b.templates] in config.toml",
				strings.Join(slices.Sorted(maps.Keys(templates)), ", "))
	} else if err != nil {
		return nil, err
	}
	return c.fromSnapshot(ctx, saved, req)
}

func (c *call) fromTemplate(ctx context.Context, t config.Template, req api.CreateRequest) (*berth.Workspace, error) {
	env, err := variables(t.Env)
	if err != nil {
		return nil, err
	}
	// The caller's choices are held to the operator's bounds, and the template's are not.
	req, err = c.Settings.LastValid().AdmitTask(req)
	if err != nil {
		return nil, err
	}
	ctx = caller.With(ctx, caller.Caller{Env: c.Env, Token: c.who.Name, Admitted: true})
	req.Env = append(env, req.Env...)
	req.Provider, req.Image, req.From, req.Empty = t.Provider, t.Image, t.From, t.Repository == ""
	req.Limits.CPUs = cmp.Or(t.CPUs, req.Limits.CPUs)
	req.Limits.MemoryBytes = cmp.Or(int64(t.Memory), req.Limits.MemoryBytes)
	if !req.Empty {
		req.Dir, err = c.Repositories.Dir(ctx, c.who.Tenant, t.Repository, true)
		if err != nil {
			return nil, err
		}
	}
	// A repeat belongs to the workspace that the first request made.
	if c.r.Header.Get(httpwire.IdempotencyHeader) != "" {
		first, err := c.tenant.Find(ctx, req.Dir, req.Name)
		if err == nil && c.forward(first.ID()) {
			return nil, errForwarded
		}
	}
	ws, err := c.tenant.Create(ctx, req)
	if err != nil {
		return nil, err
	}
	return ws, proven(ctx, ws)
}

// proven removes a new workspace that failed its contract, or that lacks files of its
// source. The SDKs have no way to say either but an error.
func proven(ctx context.Context, ws *berth.Workspace) error {
	info, err := ws.Info(ctx)
	if err == nil && !info.Ready && info.Readiness != nil {
		err = fault.New(fault.NotReady, "the sandbox did not pass its template's set-up and checks, and was removed").
			WithHint("the operator can see why with berth new")
	}
	for _, note := range info.Notes {
		if strings.Contains(note, "could not be copied") {
			err = fault.New(fault.Unsaved, "%s; nothing was made", note).
				WithHint("delete those files, or ask the operator for a larger checkpoints.workspace_budget")
		}
	}
	if err != nil {
		return errors.Join(err, discard(context.WithoutCancel(ctx), ws))
	}
	return nil
}
