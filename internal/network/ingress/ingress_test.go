package ingress

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
)

const site = "fix.shop.localhost"

// request takes "METHOD TARGET", and then headers, all separated by "|".
func request(text string) *http.Request {
	lines := strings.Split(text, "|")
	method, target, _ := strings.Cut(lines[0], " ")
	r := httptest.NewRequest(method, target, nil)
	if strings.HasPrefix(target, "/") {
		r.Host = "web." + site + ":20000"
	}
	for _, line := range lines[1:] {
		name, value, _ := strings.Cut(line, ": ")
		r.Header.Add(name, value)
	}
	return r
}

func TestOnlyTheUserAndTheWorkspacesOwnPagesPass(t *testing.T) {
	const (
		tab     = "|Sec-Fetch-Mode: navigate|Sec-Fetch-Dest: document"
		foreign = "|Sec-Fetch-Site: cross-site"
		near    = "|Sec-Fetch-Site: same-site"
		clicked = "|Sec-Fetch-User: ?1"
	)
	for want, requests := range map[verdict][]string{
		pass: {
			"POST /x|User-Agent: curl/8",
			"GET /x|Sec-Fetch-Site: none" + tab,
			"POST /x|Sec-Fetch-Site: same-origin|Origin: null",
			"POST /x|Origin: http://api.fix.shop.localhost:20000" + near,
			"GET /x|Referer: http://api.fix.shop.localhost:20000/" + near,
			"GET /|Upgrade: websocket|Origin: http://web.fix.shop.localhost:20000",
		},
		passIfRunning: {"GET /" + foreign + tab + clicked},
		ask: {
			"GET /" + foreign + tab,
			"GET /delete" + foreign + tab + clicked,
			"GET /?delete" + near + tab + clicked,
			"GET /|User-Agent: Mozilla/5.0|Accept: text/html",
		},
		refuse: {
			"POST /|Origin: https://example.com" + foreign + tab + clicked,
			"GET /|Sec-Fetch-Dest: image" + foreign,
			"GET /|Sec-Fetch-Dest: iframe|Sec-Fetch-Mode: navigate" + foreign + clicked,
			"POST /|Origin: http://web.other.shop.localhost:20000" + near,
			"POST /|Origin: http://web.prefix.shop.localhost:20000" + near,
			"POST /|Origin: null|Referer: http://web.fix.shop.localhost:20000/" + near,
			"GET /|Upgrade: websocket|Origin: http://web.other.shop.localhost:20000",
			"GET /|Upgrade: websocket|Origin: http://fix.shop.localhost.example.com",
			"GET /|Sec-Fetch-Site: none|Sec-Purpose: prefetch" + tab,
			"GET /|User-Agent: Mozilla/5.0|Accept: image/png",
		},
	} {
		for _, text := range requests {
			if got := judge(request(text), pagesOf(site)); got != want {
				t.Errorf("%s: verdict %d, want %d", text, got, want)
			}
		}
	}
}

// server is a transport that keeps the last request, and answers with its header.
type server struct {
	header http.Header
	got    *http.Request
}

func (s *server) RoundTrip(r *http.Request) (*http.Response, error) {
	s.got = r
	return &http.Response{StatusCode: http.StatusOK, Header: s.header.Clone(), Body: io.NopCloser(http.NoBody)}, nil
}

func (s *server) serve(p *Proxy, route Route, text string) *httptest.ResponseRecorder {
	s.got = nil
	route.Reach = func(context.Context, bool) (Server, error) {
		return Server{Transport: s, Port: 5173, Release: func() {}}, nil
	}
	w := httptest.NewRecorder()
	p.Serve(w, request(text), route)
	return w
}

func TestAResponseReachesNoCookieOfASibling(t *testing.T) {
	s := &server{header: http.Header{
		"Set-Cookie": {
			"a=1; Domain=shop.localhost; Path=/", "b=2;  dOmAiN = .shop.localhost;domain=localhost", "domain=3",
			"c=4; Domain=.fix.shop.localhost", "d=5; Domain=prefix.shop.localhost",
		},
		"Clear-Site-Data": {`"cookies", "storage"`, `"*"`},
	}}
	h := s.serve(&Proxy{}, Route{Site: site}, "GET /").Header()
	want := []string{"a=1; Path=/", "b=2", "domain=3", "c=4; Domain=.fix.shop.localhost", "d=5"}
	if !slices.Equal(h["Set-Cookie"], want) {
		t.Errorf("the cookies are %q", h["Set-Cookie"])
	}
	if cleared := strings.Join(h["Clear-Site-Data"], ","); strings.Contains(cleared, "cookies") ||
		strings.Contains(cleared, "*") {
		t.Errorf("it clears %s", cleared)
	}
}

func TestACookieOfUnknownOriginIsFirstDeletedFromTheSharedDomain(t *testing.T) {
	p, s, route := &Proxy{}, &server{header: http.Header{"Set-Cookie": {"session=1; HttpOnly"}}}, Route{Site: site}
	const get = "GET /a/b?c|Sec-Fetch-Site: same-origin|Cookie: "
	s.serve(p, route, "GET /")
	first := s.serve(p, route, get+"session=1; theme=dark; tossed=1")
	if first.Code != http.StatusTemporaryRedirect || s.got != nil {
		t.Fatalf("the answer is %d", first.Code)
	}
	for _, path := range []string{"/", "/a", "/a/", "/a/b"} {
		if !slices.Contains(first.Header()["Set-Cookie"], "tossed=-; Max-Age=0; Domain=shop.localhost; Path="+path) {
			t.Errorf("nothing deletes it at %s", path)
		}
	}
	for _, step := range []struct{ request, cookies string }{
		{get + "session=1; theme=dark", "session=1; theme=dark"},
		{"GET /other|Sec-Fetch-Site: same-origin|Cookie: theme=dark", "theme=dark"},
		{"GET /|Upgrade: websocket|Origin: http://web." + site + "|Cookie: tossed=1; theme=dark", "theme=dark"},
		{"GET /|Cookie: curl=1", "curl=1"},
	} {
		if s.serve(p, route, step.request); s.got == nil || s.got.Header.Get("Cookie") != step.cookies {
			t.Errorf("%s arrived as %v", step.request, s.got)
		}
	}
	if s.serve(p, route, get+"tossed=1"); s.got != nil {
		t.Error("a cookie that was set again passed")
	}
}

func TestUnderAnotherNameAServerSeesItsOwn(t *testing.T) {
	s := &server{header: http.Header{"Location": {"http://localhost:5173/login?next=%2F"}}}
	h := s.serve(&Proxy{}, Route{Site: "x.example.com", Public: true},
		"POST https://x.example.com/?a;b|Origin: https://x.example.com|X-Forwarded-Host: forged").Header()
	if r := s.got; r.Host != "localhost:5173" || r.Header.Get("Origin") != "http://localhost:5173" ||
		r.URL.RawQuery != "a;b" || r.Header.Get("X-Forwarded-Host") != "" {
		t.Errorf("the server got %+v", r)
	}
	if h.Get("Location") != "/login?next=%2F" || h.Get("Referrer-Policy") != "same-origin" {
		t.Errorf("the visitor got %v", h)
	}
	s.serve(&Proxy{}, Route{Site: "x.example.com"}, "POST https://x.example.com/|Origin: https://y.example.com")
	if origin := s.got.Header.Get("Origin"); origin != "https://y.example.com" {
		t.Errorf("another site's request seems to come from %s", origin)
	}
}

func TestAScreenStopsOtherSitesAndNoOtherProtocol(t *testing.T) {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	const head = " HTTP/1.1\r\nHost: 127.0.0.1:1\r\n"
	for sent, want := range map[string]bool{
		"\x00\x00\x00\x08": true, "GET /key\r\n": true, "P": true,
		"POST /" + head + "Content-Length: 9\r\n\r\npart":                        true,
		"GET /" + head + "Sec-Fetch-Site: none\r\n\r\n":                          true,
		"POST /" + head + "Origin: https://example.com\r\n\r\n":                  false,
		"GET /" + head + "Sec-Fetch-Site: cross-site\r\n\r\n":                    false,
		"GET / HTTP/1.1\r\nHost: example.com\r\nUser-Agent: Mozilla/5.0\r\n\r\n": false,
		"GET /" + strings.Repeat("a", maxHead):                                   false,

		// A page whose name now leads here.
		"PUT / HTTP/1.1\r\nHost: example.com:1\r\nOrigin: http://example.com:1\r\n\r\n": false,
		"GET / HTTP/1.1\r\nHost: example.com:1\r\nUser-Agent: curl/8\r\n\r\n":           false,
		"GET / HTTP/1.1\r\nHost: example.com\r\nUser-Agent: curl/8\r\n\r\n":             true,

		// The ports 1 and 2 are the workspace's, and 3 is a sibling's.
		"POST /" + head + "Sec-Fetch-Site: same-site\r\nOrigin: http://127.0.0.1:2\r\n\r\n": true,
		"POST /" + head + "Sec-Fetch-Site: same-site\r\nOrigin: http://127.0.0.1:3\r\n\r\n": false,
		"GET /" + head + "Upgrade: websocket\r\nOrigin: http://localhost:1\r\n\r\n":         true,
		"GET /" + head + "Upgrade: websocket\r\nOrigin: http://example.com:1\r\n\r\n":       false,
	} {
		client, err := net.Dial("tcp", l.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		go client.Write([]byte(sent)) //nolint:errcheck // a refusal may come first
		conn, err := l.AcceptTCP()
		if err != nil {
			t.Fatal(err)
		}
		got := make([]byte, len(sent))
		screened := Screen(conn, func(port int) bool { return port == 1 || port == 2 })
		if _, err := io.ReadFull(screened, got); (err == nil) != want || want && string(got) != sent {
			t.Errorf("%.80q arrived as %.80q, %v", sent, got, err)
		}
		client.Close()
		conn.Close()
	}
}

func TestALongMethodDoesNotPassForAnotherProtocol(t *testing.T) {
	const size = 64
	for _, length := range []int{size - 2, size - 1, size, 2 * size} {
		sent := strings.Repeat("A", length) + " / HTTP/1.1\r\nHost: example.com:1\r\n\r\n"
		if passes(bufio.NewReaderSize(strings.NewReader(sent), size), pagesOf(site)) {
			t.Errorf("a method of %d letters passed", length)
		}
	}
}
