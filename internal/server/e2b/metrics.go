package e2b

import (
	"cmp"
	"context"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
)

type sample struct {
	Timestamp     time.Time `json:"timestamp"`
	TimestampUnix int64     `json:"timestampUnix"`
	CPUCount      int       `json:"cpuCount"`
	CPUUsedPct    float64   `json:"cpuUsedPct"`
	MemUsed       int64     `json:"memUsed"`
	MemTotal      int64     `json:"memTotal"`
	MemCache      int64     `json:"memCache"`
	DiskUsed      int64     `json:"diskUsed"`
	DiskTotal     int64     `json:"diskTotal"`
}

// limits are those that hold for a sandbox. Zero means none.
func (c *call) limits(b *sandbox) api.Limits {
	usual := c.Settings.LastValid().Limits
	return api.Limits{
		CPUs:        cmp.Or(b.info.Limits.CPUs, usual.CPUs),
		MemoryBytes: cmp.Or(b.info.Limits.MemoryBytes, int64(usual.Memory)),
	}
}

// getMetrics has one sample, of the present.
func getMetrics(ctx context.Context, c *call) error {
	query, err := checkQuery(c.r.URL.RawQuery, "start", "end")
	if err != nil {
		return err
	}
	now := time.Now().UTC()
	start, badStart := strconv.ParseInt(cmp.Or(query.Get("start"), "0"), 10, 64)
	end, badEnd := strconv.ParseInt(cmp.Or(query.Get("end"), strconv.FormatInt(now.Unix(), 10)), 10, 64)
	const slack = 5 // seconds by which the caller's "now" may differ
	switch {
	case badStart != nil || badEnd != nil:
		return fault.New(fault.Invalid, "start and end are in seconds since 1970")
	case end < now.Unix()-slack:
		return unsupported("history of a sandbox's metrics", "leave the end out, and ask from time to time")
	case start > now.Unix()+slack:
		return c.reply(http.StatusOK, []sample{})
	}
	load, err := c.box.ws.Load(ctx)
	if err != nil {
		return err
	}
	if load.MachineCPUs == 0 { // it is paused, or idle
		return c.reply(http.StatusOK, []sample{})
	}
	limits := c.limits(c.box)
	cpus := cmp.Or(limits.CPUs, float64(load.MachineCPUs))
	return c.reply(http.StatusOK, []sample{{
		Timestamp: now, TimestampUnix: now.Unix(),
		CPUCount: int(math.Ceil(cpus)), CPUUsedPct: min(100*load.CPUs/cpus, 100),
		MemUsed: load.MemoryBytes, MemTotal: cmp.Or(limits.MemoryBytes, load.MachineMemoryBytes),
		DiskUsed: load.DiskUsedBytes, DiskTotal: load.DiskBytes,
	}})
}
