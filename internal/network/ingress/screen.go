package ingress

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// maxHead bounds the head of a request that is screened. A longer one is refused.
const maxHead = 256 << 10

var errForeignPage = errors.New("a page of another site sent this request")

// Screen is for a port of 127.0.0.1 that carries any protocol. Reading fails if the
// connection begins with a request that [Admit] would not pass. Anything else passes
// unchanged, also when the server speaks first. The workspace's own pages are those at the
// ports that lead into it.
func Screen(conn *net.TCPConn, leadsIn func(port int) bool) net.Conn {
	return &screened{Conn: conn, half: conn, own: func(at *url.URL) bool {
		port, _ := strconv.Atoi(at.Port()) // zero leads nowhere
		return isLocal(at.Host) && leadsIn(port)
	}}
}

func isLocal(host string) bool {
	name := Hostname(host)
	return name == "127.0.0.1" || within(name, "localhost")
}

type screened struct {
	net.Conn
	half interface{ CloseWrite() error }
	own  pages
	// rest is nil before the first read.
	rest io.Reader
}

func (s *screened) CloseWrite() error { return s.half.CloseWrite() }

func (s *screened) Read(p []byte) (int, error) {
	if s.rest == nil {
		var seen bytes.Buffer
		if !passes(bufio.NewReader(io.TeeReader(io.LimitReader(s.Conn, maxHead), &seen)), s.own) {
			return 0, errForeignPage
		}
		s.rest = io.MultiReader(&seen, s.Conn)
	}
	return s.rest.Read(p)
}

// passes waits for no more bytes than a client of another protocol sends by itself.
func passes(in *bufio.Reader, own pages) bool {
	_, _ = in.Peek(1) // the next read meets a failure again
	first, _ := in.Peek(in.Buffered())
	// A page that has pointed its own name at this address is of the same origin, and so
	// may use any word as a method, of any length.
	method, target, _ := strings.Cut(string(first), " ")
	undecided := target == "" && len(first) == in.Size()
	if !httpguts.ValidHeaderFieldName(method) || !strings.HasPrefix(target, "/") && !undecided {
		return true
	}
	line, err := in.ReadString('\n')
	if !strings.HasSuffix(line, " HTTP/1.1\r\n") {
		return err == nil
	}
	r, err := http.ReadRequest(bufio.NewReader(io.MultiReader(strings.NewReader(line), in)))
	if err != nil {
		return false
	}
	// Such a page can also look like no browser's, but it cannot leave the port out of Host.
	if _, _, err := net.SplitHostPort(r.Host); err == nil && !isLocal(r.Host) {
		return false
	}
	return judge(r, own) >= passIfRunning
}
