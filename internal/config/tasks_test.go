package config

import (
	"testing"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
)

func TestAHostMustLieWithinAnApprovedOne(t *testing.T) {
	for bound, cases := range map[string]map[string]bool{
		"*.example.org:443": {
			"a.example.org:443": true, "*.b.example.org:443": true, "A.Example.org.:0443": true,
			"a.example.org": false, "a.example.org:22": false, "example.org:443": false, "badexample.org:443": false,
			"*.org:443": false, "*:443": false,
		},
		"api.example.com": {"api.example.com:8": true, "*.api.example.com": false, "https://api.example.com": false},
		"*": {
			"*": true, "example.com": true, "*.example.com:443": true, "": false,
			"10.0.0.5:5432": false, "[fd00::1]": false, "[::ffff:10.0.0.5]:80": false, "localhost:80": false,
			"db.internal": false, "0x7f.1": false, "db": false,
		},
		"*.corp":        {"git.corp": true},
		"*.5":           {"10.0.0.5": false},
		"10.0.0.5:5432": {"10.0.0.5:5432": true, "10.0.0.5": false},
	} {
		for host, want := range cases {
			if err := (Tasks{Hosts: []string{bound}}).AdmitHosts([]string{host}); (err == nil) != want {
				t.Errorf("%q within %q: %v", host, bound, err)
			}
		}
	}
}

func TestAnImageMustBeApproved(t *testing.T) {
	c := Config{
		Container: Container{Image: "debian:12"},
		Tasks:     Tasks{Images: []string{"node:24", "python:*", "registry.example.com/team/*"}},
	}
	for image, want := range map[string]bool{
		"": true, "debian:12": true, "node:24": true, "python:3.13-slim": true, "registry.example.com/team/a/b:1": true,
		"node:24-alpine": false, "python:5000/evil": false, "pythonx:3": false, "registry.example.com/team-x/a": false,
		"registry.example.com/team/../x": false,
	} {
		if _, err := c.AdmitTask(api.CreateRequest{Image: image}); (err == nil) != want {
			t.Errorf("%q: %v", image, err)
		}
	}
}

func TestWhatATaskLeavesOpenGetsTheBound(t *testing.T) {
	c := Config{
		Limits: Limits{Memory: 1 << 30, Processes: 100}, Tasks: Tasks{MaxTTL: hour, MaxCPUs: 2, MaxMemory: 4 << 30},
	}
	got, err := c.AdmitTask(api.CreateRequest{})
	if err != nil || got.TTLMS != 3_600_000 || got.Limits != (api.Limits{CPUs: 2}) {
		t.Errorf("got %+v, %v", got, err)
	}
	if _, err := c.AdmitTask(api.CreateRequest{Limits: api.Limits{MemoryBytes: 4 << 30, Processes: 100}}); err != nil {
		t.Error(err)
	}
	for _, req := range []api.CreateRequest{
		{TTLMS: 3_600_001}, {Limits: api.Limits{CPUs: 2.5}}, {Limits: api.Limits{Processes: 101}},
		{Limits: api.Limits{MemoryBytes: 5 << 30}},
	} {
		if _, err := c.AdmitTask(req); !fault.Is(err, fault.Limit) {
			t.Errorf("%+v: %v", req, err)
		}
	}
}
