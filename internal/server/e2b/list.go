package e2b

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/ops"
)

const (
	maxPage    = 100
	nextHeader = "X-Next-Token"

	stateRunning = "running"
	statePaused  = "paused"
)

// description is a sandbox in a list, or by itself.
type description struct {
	SandboxID   string            `json:"sandboxID"`
	TemplateID  string            `json:"templateID"`
	Alias       string            `json:"alias"`
	ClientID    string            `json:"clientID"`
	EnvdVersion string            `json:"envdVersion"`
	Domain      string            `json:"domain"`
	State       string            `json:"state"`
	StartedAt   time.Time         `json:"startedAt"`
	EndAt       time.Time         `json:"endAt"`
	Metadata    map[string]string `json:"metadata,omitempty"`
	// Zero means that there is no limit.
	CPUCount   int   `json:"cpuCount"`
	MemoryMB   int64 `json:"memoryMB"`
	DiskSizeMB int   `json:"diskSizeMB"`

	Internet  *bool     `json:"allowInternetAccess,omitempty"`
	Network   *network  `json:"network,omitempty"`
	Lifecycle lifecycle `json:"lifecycle"`
}

type lifecycle struct {
	OnTimeout  string `json:"onTimeout"`
	AutoResume bool   `json:"autoResume"`
}

// visibleID lacks its key for a reader, who may not reach a sandbox's ports.
func (c *call) visibleID(e entry) string {
	if c.who.Role.Covers(ops.Agent) {
		return e.id()
	}
	return e.Workspace
}

func (c *call) describe(b *sandbox) description {
	limits := c.limits(b)
	d := description{
		SandboxID: c.visibleID(b.entry), TemplateID: b.Template, Alias: b.Template, ClientID: "berth",
		EnvdVersion: envdVersion, Domain: c.domain(), State: stateRunning,
		StartedAt: b.info.Created.UTC(), EndAt: b.info.Expires.UTC(), Metadata: b.info.Labels,
		CPUCount: int(math.Ceil(limits.CPUs)), MemoryMB: limits.MemoryBytes >> 20,
		Internet: b.Internet, Network: b.Network,
		Lifecycle: lifecycle{OnTimeout: "kill", AutoResume: b.AutoResume},
	}
	if b.paused() {
		d.State = statePaused
	}
	if b.AutoPause {
		d.Lifecycle.OnTimeout = "pause"
	}
	return d
}

func getInfo(_ context.Context, c *call) error { return c.reply(http.StatusOK, c.describe(c.box)) }

// selection is what a list asks for.
type selection struct {
	workspaces api.ListRequest
	template   string
	since      time.Time
	ascending  bool
	page
}

// page is a stretch of a list that is in the order of its items' positions.
type page struct {
	limit int
	after string
}

// position sorts by time, and stays a place in the list when its item has gone.
func position(at time.Time, id string) string { return fmt.Sprintf("%020d-%s", at.UnixMicro(), id) }

func pageOf(query url.Values) (page, error) {
	p := page{after: query.Get("nextToken")}
	at, _, _ := strings.Cut(p.after, "-")
	if _, err := strconv.ParseUint(at, 10, 64); err != nil && p.after != "" {
		return p, fault.New(fault.Invalid, "%.80q is not from an earlier page", p.after)
	}
	var err error
	p.limit, err = strconv.Atoi(cmp.Or(query.Get("limit"), strconv.Itoa(maxPage)))
	if err != nil || p.limit < 1 || p.limit > maxPage {
		return p, fault.New(fault.Invalid, "a page cannot have %.20q items", query.Get("limit")).
			WithHint("ask for 1 to %d", maxPage)
	}
	return p, nil
}

// checkQuery refuses a filter that would be ignored: its caller may kill all that is listed.
func checkQuery(raw string, known ...string) (url.Values, error) {
	query, err := url.ParseQuery(raw)
	if err != nil {
		return nil, fault.New(fault.Invalid, "the query cannot be read: %w", err)
	}
	for name := range query {
		if !slices.Contains(known, name) {
			return nil, unsupported(fmt.Sprintf("filter %.80q", name), "it has "+strings.Join(known, ", "))
		}
	}
	return query, nil
}

func selectionOf(raw string) (s selection, _ error) {
	query, err := checkQuery(raw, "metadata", "state", "template", "startedAfter", "order", "limit", "nextToken")
	if err != nil {
		return s, err
	}
	s.template, s.ascending = query.Get("template"), query.Get("order") == "asc"
	if order := query.Get("order"); order != "" && order != "asc" && order != "desc" {
		return s, fault.New(fault.Invalid, "%.20q is not an order", order).WithHint("choose asc or desc")
	}
	if since := query.Get("startedAfter"); since != "" {
		s.since, err = time.Parse(time.RFC3339, since)
		if err != nil {
			return s, fault.New(fault.Invalid, "%.40q is not a time", since).WithHint("write it as in RFC 3339")
		}
	}
	states := cmp.Or(strings.Join(query["state"], ","), stateRunning+","+statePaused)
	for name := range strings.SplitSeq(states, ",") {
		state, known := map[string]api.State{stateRunning: api.Active, statePaused: api.Stopped}[name]
		if !known {
			return s, fault.New(fault.Invalid, "%.20q is not a state", name).WithHint("choose running or paused")
		}
		s.workspaces.States = append(s.workspaces.States, state)
	}
	s.workspaces.Labels, err = labelsOf(query.Get("metadata"))
	if err != nil {
		return s, err
	}
	s.page, err = pageOf(query)
	return s, err
}

// labelsOf reads a filter on metadata. That is a query within the query, and the SDKs have
// escaped its keys and values once more.
func labelsOf(filter string) (labels []string, _ error) {
	pairs, err := url.ParseQuery(filter)
	for key, values := range pairs {
		if strings.Contains(strings.ToUpper(key), "%3D") || strings.Contains(key, "=") {
			return nil, fault.New(fault.Invalid, "no key of a sandbox's metadata has a = in it")
		}
		for _, value := range values {
			label, bad := url.PathUnescape(key + "=" + value)
			labels, err = append(labels, label), cmp.Or(err, bad)
		}
	}
	if err != nil {
		return nil, fault.New(fault.Invalid, "the filter on metadata cannot be read: %w", err)
	}
	return labels, nil
}

// listRunning is the list of older SDKs, which has no pages.
func listRunning(ctx context.Context, c *call) error {
	s, err := selectionOf(c.r.URL.RawQuery)
	if err != nil {
		return err
	}
	s.workspaces.States, s.limit = []api.State{api.Active}, math.MaxInt
	return c.list(ctx, s)
}

func listPage(ctx context.Context, c *call) error {
	s, err := selectionOf(c.r.URL.RawQuery)
	if err != nil {
		return err
	}
	return c.list(ctx, s)
}

func (c *call) list(ctx context.Context, s selection) error {
	candidates, err := c.candidates(ctx, s)
	if err != nil {
		return err
	}
	found, last := []description{}, ""
	for _, info := range candidates {
		box, err := c.registry.sandbox(ctx, c.who.Tenant, info.ID)
		if isGone(err) || err == nil && s.template != "" && s.template != box.Template {
			continue
		} else if err != nil {
			return err
		}
		if len(found) == s.limit {
			c.w.Header().Set(nextHeader, last)
			break
		}
		box.info = info
		found, last = append(found, c.describe(box)), position(info.Created, info.ID)
	}
	return c.reply(http.StatusOK, found)
}

// candidates returns, in order, the workspaces that are selected if they are sandboxes.
func (c *call) candidates(ctx context.Context, s selection) (all []api.Workspace, _ error) {
	direction := -1
	if s.ascending {
		direction = 1
	}
	req := s.workspaces
	req.Limit = 1000
	for more := true; more; more = req.Cursor != "" {
		list, err := c.tenant.List(ctx, req)
		if err != nil {
			return nil, err
		}
		req.Cursor = list.NextCursor
		for _, w := range list.Workspaces {
			ahead := s.after == "" || strings.Compare(position(w.Created, w.ID), s.after) == direction
			if ahead && !w.Created.Before(s.since) {
				all = append(all, w)
			}
		}
	}
	slices.SortFunc(all, func(a, b api.Workspace) int {
		return direction * cmp.Or(a.Created.Compare(b.Created), strings.Compare(a.ID, b.ID))
	})
	return all, nil
}
