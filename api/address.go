package api

import "time"

// Endpoint names a server in a workspace, by one of its two fields.
type Endpoint struct {
	// Service is the name of one in the contract.
	Service string `json:"service,omitempty"`
	Port    int    `json:"port,omitempty"`
}

// Port is a TCP port that something in a workspace listens on.
type Port struct {
	Port int `json:"port"`
	// Service is the name of the service that has it, if one does.
	Service string `json:"service,omitempty"`
	// URL is its lasting URL. A server gives none: ask it for a preview.
	URL string `json:"url,omitempty"`
}

// URLRequest asks where a browser can reach a server in a workspace.
type URLRequest struct {
	Endpoint
	// TTLMS is how long a preview works: an hour by default, and at most a week.
	// A lasting URL does not expire, so asking for one with a TTL is an error.
	TTLMS int64 `json:"ttl_ms,omitempty"`
}

// URL is a lasting URL on this machine or, from a server, a preview.
type URL struct {
	// URL is left out of a list of previews, because whoever has it can use it.
	URL string `json:"url,omitempty"`
	Endpoint
	// ID and Expires are a preview's.
	ID      string    `json:"id,omitempty"`
	Expires time.Time `json:"expires,omitzero"`
}

// PreviewList has a workspace's previews, those that expire first at the top.
type PreviewList struct {
	Previews []URL `json:"previews"`
}

// RevokePreviewsRequest names the previews to end, by one of its two fields.
type RevokePreviewsRequest struct {
	// ID is a preview's id, or its URL.
	ID  string `json:"id,omitempty"`
	All bool   `json:"all,omitempty"`
}
