package ui

import (
	"crypto/rand"
	"crypto/subtle"
	"net"
	"net/http"
	"sync"

	"github.com/berth/berth/fault"
)

var errLocked = fault.New(fault.Unauthorized, "this browser has not been let in").
	WithHint("open the latest link that berth ui printed; each works once")

// links hands the token to a browser that has the key of the latest link.
//
// A link ends up in the browser's history and often on its command line, where
// others see it. So its key is worth nothing once the page has loaded, and until
// then only to the user's own programs.
type links struct {
	token  string
	admits func(net.Conn) bool
	// publish shows the user a link.
	publish func(key string) error

	mu  sync.Mutex
	key string
}

type connKey struct{}

type entryRequest struct {
	Key string `json:"key"`
}

type admission struct {
	Token string `json:"token"`
}

// renew replaces the link. The caller has the mutex, or is not serving yet.
func (l *links) renew() error {
	l.key = rand.Text()
	return l.publish(l.key)
}

func (l *links) redeem(r *http.Request) (admission, error) {
	req, err := body[entryRequest](r)
	if err != nil {
		return admission{}, err
	}
	if conn, ok := r.Context().Value(connKey{}).(net.Conn); !ok || !l.admits(conn) {
		return admission{}, fault.New(fault.Denied, "the link is only for programs of the user who runs berth ui").
			WithHint("if your browser comes through a relay, as from outside WSL or a container, " +
				"set urls.any_user in config.toml and start berth ui again")
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !same(req.Key, l.key) {
		return admission{}, errLocked
	}
	_ = l.renew() // the key is spent, whether or not anybody learns of the next
	return admission{Token: l.token}, nil
}

func same(given, secret string) bool {
	return subtle.ConstantTimeCompare([]byte(given), []byte(secret)) == 1
}
