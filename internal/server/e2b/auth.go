package e2b

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/server/access"
)

const (
	// maxGrants is how many tokens can be connected to one sandbox. One more ends the oldest's.
	maxGrants = 64
	// reloadPause is the least time between two readings of all entries, which anybody can cause.
	reloadPause = 100 * time.Millisecond
)

// grant is a sandbox's access token. It is good for as long as the berth token that got it.
type grant struct {
	// Secret is kept as it is, because a signed URL has only a hash that was made of it.
	Secret string `json:"secret"`
	Digest string `json:"digest"`
}

// grantTo returns the access token that stands for a berth token, and whether it is new.
func (e *entry) grantTo(digest string) (secret string, added bool) {
	for _, g := range e.Grants {
		if g.Digest == digest {
			return g.Secret, false
		}
	}
	secret = rand.Text()
	e.Grants = append(e.Grants[max(0, len(e.Grants)+1-maxGrants):], grant{Secret: secret, Digest: digest})
	return secret, true
}

// trafficToken opens the ports of a sandbox that has no public ones, and nothing else.
func trafficToken(accessToken string) string { return access.Digest("traffic:" + accessToken) }

// authenticate finds out who calls. On the sandbox's own API, that also finds the sandbox.
func (c *call) authenticate(ctx context.Context) (err error) {
	var e entry
	switch {
	case !c.route.inside:
		c.digest = access.Digest(strings.TrimSpace(c.r.Header.Get(keyHeader)))
	case c.route.signable && c.r.URL.Query().Has("signature"):
		e, c.digest, err = c.bySignature(ctx)
	default:
		sent := c.r.Header.Get(accessHeader)
		e, c.digest, err = c.byGrant(ctx, c.r.Header.Get(sandboxHeader), func(secret string) bool {
			return same(secret, sent)
		})
	}
	if err != nil {
		return err
	}
	c.who, err = access.Tokens{Store: c.Store}.Lookup(ctx, c.digest)
	if fault.Is(err, fault.Unauthorized) {
		return fault.From(err).WithHint("set E2B_API_KEY to a token from berth token create")
	}
	if err == nil && c.route.inside {
		c.box = &sandbox{entry: e}
	}
	return err
}

func (c *call) byGrant(ctx context.Context, id string, fits func(secret string) bool) (entry, string, error) {
	refused := fault.New(fault.Unauthorized, "the sandbox's access token is missing or wrong").
		WithHint("connect to the sandbox again")
	if id == "" {
		return entry{}, "", refused
	}
	e, err := c.registry.find(ctx, id)
	if err != nil {
		return e, "", err
	}
	i := slices.IndexFunc(e.Grants, func(g grant) bool { return fits(g.Secret) })
	if i < 0 {
		return e, "", refused
	}
	return e, e.Grants[i].Digest, nil
}

func (c *call) bySignature(ctx context.Context) (entry, string, error) {
	query := c.r.URL.Query()
	fits, err := signedBy(query, c.r.Method == http.MethodPost, time.Now())
	if err != nil {
		return entry{}, "", err
	}
	id, err := c.signers.find(ctx, fits)
	if err != nil {
		return entry{}, "", err
	}
	return c.byGrant(ctx, id, fits)
}

// signedBy returns the test of whether an access token has signed a file's URL.
func signedBy(query url.Values, write bool, now time.Time) (func(secret string) bool, error) {
	operation, suffix := "read", ""
	if write {
		operation = "write"
	}
	if query.Has("signature_expiration") {
		until := query.Get("signature_expiration")
		seconds, err := strconv.ParseInt(until, 10, 64)
		if err != nil || now.Unix() > seconds {
			return nil, fault.New(fault.Unauthorized, "the URL's signature has expired").WithHint("ask for a new URL")
		}
		suffix = ":" + until
	}
	// With a colon in the name, what was signed for one path could be read as for another.
	if err := checkUser(query.Get("username")); err != nil {
		return nil, err
	}
	prefix := query.Get("path") + ":" + operation + ":" + query.Get("username") + ":"
	if len(prefix)+len(suffix) > maxPath {
		return nil, fault.New(fault.Invalid, "the path is too long")
	}
	sent := query.Get("signature")
	return func(secret string) bool {
		sum := sha256.Sum256([]byte(prefix + secret + suffix))
		return same(sent, "v1_"+base64.RawStdEncoding.EncodeToString(sum[:]))
	}, nil
}

// signers finds the sandbox of a signed URL, which names none when all share one address.
// What it remembers is only a lead, and is checked against the store.
type signers struct {
	registry registry
	// known maps access tokens to workspaces.
	known atomic.Pointer[map[string]string]

	mu     sync.Mutex
	loaded time.Time
}

func (s *signers) find(ctx context.Context, fits func(secret string) bool) (workspace string, _ error) {
	asked := time.Now()
	if workspace := s.search(fits); workspace != "" {
		return workspace, nil
	}
	if err := s.reload(ctx, asked); err != nil {
		return "", err
	}
	if workspace := s.search(fits); workspace != "" {
		return workspace, nil
	}
	return "", fault.New(fault.Unauthorized, "the URL's signature is wrong, or its sandbox has gone").
		WithHint("ask for a new URL")
}

func (s *signers) search(fits func(secret string) bool) string {
	if known := s.known.Load(); known != nil {
		for secret, workspace := range *known {
			if fits(secret) {
				return workspace
			}
		}
	}
	return ""
}

// reload reads the entries, unless another request has begun to since a time.
func (s *signers) reload(ctx context.Context, since time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.loaded.After(since) {
		return nil
	}
	time.Sleep(time.Until(s.loaded.Add(reloadPause)))
	began, known := time.Now(), map[string]string{}
	err := s.registry.each(ctx, func(e entry) error {
		for _, g := range e.Grants {
			known[g.Secret] = e.Workspace
		}
		return nil
	})
	if err == nil {
		s.loaded = began
		s.known.Store(&known)
	}
	return err
}

// checkUser refuses to act as anybody but the one user that a sandbox has.
func checkUser(name string) error {
	if name == "" || name == userName {
		return nil
	}
	return fault.New(fault.Denied, "a sandbox of berth's has no user %.40q, and no root; nothing was done", name).
		WithHint("leave the user out; what needs root belongs in the template's image")
}

// checkUser is for the user that a request of the sandbox's own API names.
func (c *call) checkUser() error {
	name, _, _ := c.r.BasicAuth()
	if err := checkUser(name); err != nil {
		return err
	}
	return checkUser(c.r.URL.Query().Get("username"))
}
