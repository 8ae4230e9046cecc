package proxy

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/berth/berth/internal/network/secret"
)

func TestEchoesAreMasked(t *testing.T) {
	bothVersions(t, func(t *testing.T, http2 bool) {
		s := newSite(t, func(w http.ResponseWriter, r *http.Request) {
			echo := r.Header.Get("Authorization") + " " + value
			w.Header().Set("Link", echo)
			w.WriteHeader(http.StatusEarlyHints)
			w.Header().Set("X-"+value, "name")
			w.Header().Set("Trailer", "Announced")
			out, flush := io.Writer(w), func() {}
			if r.URL.Path == "/gzip" {
				w.Header().Set("Content-Encoding", "gzip")
				packed := gzip.NewWriter(w)
				defer packed.Close()
				out, flush = packed, func() { _ = packed.Flush() }
			}
			for _, b := range []byte(echo) {
				_, _ = out.Write([]byte{b})
				flush()
				w.(http.Flusher).Flush()
			}
			w.Header().Set("Announced", echo)
			w.Header().Set(http.TrailerPrefix+"Late", echo)
		})
		encoded := base64.StdEncoding.EncodeToString([]byte("me:" + value))
		for _, path := range []string{"/", "/gzip"} {
			var hints string
			r := s.request("GET", s.url("api", path), nil)
			r = r.WithContext(httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{
				Got1xxResponse: func(_ int, h textproto.MIMEHeader) error { hints += h.Get("Link"); return nil },
			}))
			r.SetBasicAuth("me", s.placeholder)
			r.Header.Set("Accept-Encoding", "br, gzip")
			got := send(s.transport("http", http2), r)
			for i, text := range []string{
				got.body, hints, got.Header.Get("Link"), got.Trailer.Get("Announced"), got.Trailer.Get("Late"),
			} {
				if !strings.HasSuffix(text, " "+s.placeholder) || strings.Contains(text, encoded[4:12]) {
					t.Errorf("%s, part %d: %q, %v", path, i, text, got.err)
				}
			}
			if got.Header.Get("X-"+value) != "" || s.last().Header.Get("Accept-Encoding") != "gzip" {
				t.Errorf("%s: got %v for %v", path, got.Header, s.last().Header)
			}
		}
	})
}

func TestThePiecesOfADownloadConfirmNoGuess(t *testing.T) {
	var mask secret.Mask
	mask.Add(value)
	firstPiece := func(guess string) int {
		body := io.MultiReader(strings.NewReader(strings.Repeat("-", 200)+guess), strings.NewReader("the rest"))
		response := &http.Response{Request: &http.Request{}, ContentLength: 218, Body: io.NopCloser(body)}
		if err := maskResponse(response, &mask, ""); err != nil {
			t.Fatal(err)
		}
		return must(response.Body.Read(make([]byte, batchSize)))
	}
	if right, wrong := firstPiece(value[:10]), firstPiece(value[:9]+"?"); right != wrong {
		t.Errorf("%d bytes pass after a right guess, and %d after a wrong one", right, wrong)
	}
}

func TestACompressionThatWasNotAskedForPassesWholeOrNotAtAll(t *testing.T) {
	pack := func(text string) string {
		var packed bytes.Buffer
		w := must(gzip.NewWriterLevel(&packed, gzip.NoCompression))
		_, _ = io.WriteString(w, text)
		_ = w.Close()
		return packed.String()
	}
	filler := strings.Repeat("x", 32<<10-10) // the value then spans the end of the decoder's window
	files := map[string]string{"/clean": pack(filler + filler + value[:9]), "/echo": pack(filler + value + filler)}
	s := newSite(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Encoding", r.URL.RawQuery)
		_, _ = io.WriteString(w, files[r.URL.Path])
	})
	if got := s.get(s.url("api", "/clean?gzip")); got.body != files["/clean"] || got.err != nil {
		t.Errorf("a clean file: %d bytes, %v", len(got.body), got.err)
	}
	if got := s.get(s.url("api", "/echo?gzip")); got.err == nil || strings.Contains(got.body, value[:6]) {
		t.Errorf("a file with the value: %d bytes, %v", len(got.body), got.err)
	}
	if got := s.get(s.url("api", "/echo?br")); got.StatusCode != http.StatusBadGateway {
		t.Errorf("an encoding that cannot be read: %d", got.StatusCode)
	}
}

// Each side waits for the other's last message, so any buffering hangs it.
func TestStreamsFlowBothWays(t *testing.T) {
	bothVersions(t, func(t *testing.T, http2 bool) {
		s := newSite(t, func(w http.ResponseWriter, r *http.Request) {
			_ = http.NewResponseController(w).EnableFullDuplex()
			w.Header().Set("Content-Type", "text/event-stream")
			w.Header().Set("Content-Encoding", "gzip")
			w.(http.Flusher).Flush()
			packed := gzip.NewWriter(w)
			defer packed.Close()
			for lines := bufio.NewScanner(r.Body); lines.Scan(); {
				fmt.Fprint(packed, lines.Text())
				_ = packed.Flush()
				w.(http.Flusher).Flush()
			}
		})
		body, feed := io.Pipe()
		defer feed.Close()
		r := s.request("POST", s.url("api", "/"), body)
		r.Header.Set("Accept-Encoding", "gzip")
		response, err := s.transport("http", http2).RoundTrip(r)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		for _, message := range []string{"data: one", "ends like the value: " + value[:2], "data: three"} {
			fmt.Fprintln(feed, message)
			got := make([]byte, len(message))
			if _, err := io.ReadFull(response.Body, got); string(got) != message {
				t.Fatalf("%q, %v", got, err)
			}
		}
	})
}

func TestWebSocketsAreAuthenticatedAndMasked(t *testing.T) {
	s := newSite(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Echo", value)
		conn := must(websocket.Accept(w, r,
			&websocket.AcceptOptions{CompressionMode: websocket.CompressionContextTakeover}))
		defer func() { _ = conn.CloseNow() }()
		conn.SetReadLimit(-1)
		for {
			kind, message, err := conn.Read(r.Context())
			if err != nil {
				return
			}
			out := must(conn.Writer(r.Context(), kind))
			for _, fragment := range []string{value[:9], value[9:], string(message)} {
				_, _ = io.WriteString(out, fragment)
			}
			_ = out.Close()
		}
	})
	options := &websocket.DialOptions{
		HTTPClient: &http.Client{Transport: s.transport("http", true)}, HTTPHeader: s.request("GET", "/", nil).Header,
		CompressionMode: websocket.CompressionContextTakeover,
	}
	conn, response, err := websocket.Dial(t.Context(), s.url("api", "/"), options) //nolint:bodyclose // Dial closes it
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.CloseNow() }()
	conn.SetReadLimit(-1)
	if s.last().Header.Get("Authorization") != "Bearer "+value || response.Header.Get("Echo") != s.placeholder {
		t.Errorf("sent %v, got %v", s.last().Header, response.Header)
	}
	for _, message := range []string{"", "ends like the value: " + value[:9], strings.Repeat("x", maxFragment+300)} {
		_ = conn.Write(t.Context(), websocket.MessageText, []byte(message))
		if _, got, err := conn.Read(t.Context()); string(got) != s.placeholder+message {
			t.Fatalf("%.80q, %v", got, err)
		}
	}
}
