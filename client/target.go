package client

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/protocol/httpwire"
)

// target is what an operation acts on.
type target interface {
	client() *Client
	address(ctx context.Context) (address, error)
}

// address is where a request goes, and what it carries besides its own fields.
type address struct {
	path   string
	query  url.Values
	header http.Header
}

func (a address) url(c *Client) string {
	if len(a.query) == 0 {
		return c.base + a.path
	}
	return c.base + a.path + "?" + a.query.Encode()
}

func (c *Client) client() *Client { return c }

func (c *Client) address(ctx context.Context) (address, error) {
	at := address{query: url.Values{}, header: http.Header{}}
	if c.token != "" {
		at.header.Set("Authorization", "Bearer "+c.token)
	}
	if c.local {
		at.header.Set(httpwire.EnvHeader, httpwire.EncodeEnv(caller.Env(ctx)))
	}
	return at, nil
}

// locate fills in a path's parameters, and returns the request's other fields.
func locate(ctx context.Context, to target, path string, in any) (address, url.Values, error) {
	params, err := httpwire.EncodeParams(in)
	if err != nil {
		return address{}, nil, err
	}
	for _, name := range httpwire.PathParams(path) {
		if params.Get(name) == "" {
			return address{}, nil, fault.New(fault.Invalid, "the request has no %s", name)
		}
		path = strings.Replace(path, "{"+name+"}", httpwire.Segment(params.Get(name)), 1)
		params.Del(name)
	}
	at, err := to.address(ctx)
	at.path += path
	return at, params, err
}
