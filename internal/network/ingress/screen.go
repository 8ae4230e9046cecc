package ingress

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
)

// maxHead bounds the head of a request that is screened. A longer one is refused.
const maxHead = 256 << 10

var errForeignPage = errors.New("a page of another site sent this request")

// Screen is for a port of 127.0.0.1 that carries any protocol. Reading fails if the
// connection begins with a request that [Admit] would not pass. Anything else passes
// unchanged, also when the server speaks first.
func Screen(conn *net.TCPConn) net.Conn { return &screened{Conn: conn, half: conn} }

type screened struct {
	net.Conn
	half interface{ CloseWrite() error }
	// rest is nil before the first read.
	rest io.Reader
}

func (s *screened) CloseWrite() error { return s.half.CloseWrite() }

func (s *screened) Read(p []byte) (int, error) {
	if s.rest == nil {
		var seen bytes.Buffer
		if !passes(bufio.NewReader(io.TeeReader(io.LimitReader(s.Conn, maxHead), &seen))) {
			return 0, errForeignPage
		}
		s.rest = io.MultiReader(&seen, s.Conn)
	}
	return s.rest.Read(p)
}

// passes waits for no more bytes than a client of another protocol sends by itself.
func passes(in *bufio.Reader) bool {
	_, _ = in.Peek(1) // the next read meets a failure again
	first, _ := in.Peek(in.Buffered())
	// A page can use other methods only after an OPTIONS has been answered.
	method, target, _ := strings.Cut(string(first), " ")
	if !strings.HasPrefix(target, "/") || !strings.Contains(" GET HEAD POST OPTIONS ", " "+method+" ") {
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
	// A page that has pointed its own name at this address is of the same origin.
	if name := Hostname(r.Host); r.Header.Get("Sec-Fetch-Site") != "" && name != "127.0.0.1" &&
		!within(name, "localhost") {
		return false
	}
	return judge(r, "127.0.0.1") >= passIfRunning
}
