package proxy

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/berth/berth/gate"
	"github.com/berth/berth/internal/network/certs"
	"github.com/berth/berth/internal/network/secret"
)

// script is a connection whose peer says a text and hangs up.
type script struct {
	net.Conn
	in io.Reader
}

func (s script) Read(p []byte) (int, error) { return s.in.Read(p) }

func (script) Write(p []byte) (int, error) { return len(p), nil }

// Whatever a client says, only the allowed name is looked up, and events can be shown.
// No name resolves, so nothing is dialled.
func FuzzClient(f *testing.F) {
	for _, seed := range []string{
		"GET http://api.example.com/ HTTP/1.1\r\nHost: b\r\n\r\nGET http://other.example.com/ HTTP/1.1\r\n\r\n",
		"CONNECT api.example.com:80 HTTP/1.1\r\n\r\nPOST /a HTTP/1.1\r\nHost: API.example.com.\r\n" +
			"Content-Length: 1\r\n\r\nx",
		"CONNECT api.example.com:80 HTTP/1.1\r\n\r\n\x16\x03\x01\x00\x01\x01", "CONNECT [::1]:1 HTTP/1.0\r\n\r\n",
		"\x05\x01\x00\x05\x01\x00\x03\x0fapi.example.com\x00\x50GET http://b/ HTTP/1.1\r\nHost: a\r\n\r\n",
	} {
		f.Add([]byte(seed))
	}
	vault, authority := secret.NewVault("w"), must(certs.NewAuthority())
	must(vault.Bind(secret.Binding{Name: "TOKEN", Value: value, Hosts: []string{"http://api.example.com"}}))
	opts := options(gate.Policy{Rules: must(gate.ParseRules(nil, nil, []string{"Net(api.example.com)"}))})
	opts.Record = func(e Event) {
		if strings.ContainsFunc(e.Target+e.Refused, unicode.IsControl) {
			panic(e)
		}
	}
	p := New(opts)
	p.lookup = func(_ context.Context, _, host string) ([]netip.Addr, error) {
		if strings.TrimSuffix(host, ".") != "api.example.com" {
			panic("looked up " + host)
		}
		return nil, errors.New("no such host")
	}
	forwarder := p.newForwarder(Secrets{
		Vault: vault, Authority: func() (*certs.Authority, error) { return authority, nil },
	}, p.connect)
	f.Fuzz(func(t *testing.T, said []byte) {
		conn, _ := net.Pipe()
		forwarder.serve(t.Context(), script{conn, bytes.NewReader(said)})
	})
}

func fuzzMask() *secret.Mask {
	var mask secret.Mask
	mask.Add(value)
	return &mask
}

func FuzzResponse(f *testing.F) {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = io.WriteString(w, "a "+value+" b")
	_ = w.Close()
	f.Add("Content-Encoding: x-GZIP\r\n\r\n"+packed.String(), "br, gzip;q=0.5")
	f.Add("Content-Encoding: gzip\r\n\r\n"+packed.String(), "gzip;q=0")
	f.Add("Transfer-Encoding: chunked\r\n\r\n9\r\n"+value[:9]+"\r\n1f\r\n"+value[9:]+"\r\n0\r\n\r\n", "")
	f.Fuzz(func(t *testing.T, text, accepted string) {
		in := bufio.NewReader(strings.NewReader("HTTP/1.1 200 OK\r\n" + text))
		response, err := http.ReadResponse(in, &http.Request{Method: http.MethodGet})
		if err != nil {
			return
		}
		defer response.Body.Close()
		if maskResponse(response, fuzzMask(), accepted) != nil {
			return
		}
		body, _ := io.ReadAll(response.Body)
		if left := compressions(response.Header); len(left) == 1 && decoders[left[0]] != nil {
			body, _ = io.ReadAll(&decoded{source: bytes.NewReader(body), open: decoders[left[0]]})
		}
		if bytes.Contains(body, []byte(value)) {
			t.Fatalf("the client can read %q", body)
		}
	})
}

// What comes out is frames again, and no message in them has the value.
func FuzzFrames(f *testing.F) {
	f.Add(slices.Concat(frame(1, []byte(value[:9])), frame(finalBit|9, nil), frame(finalBit, []byte(value[9:]))))
	f.Add(frame(finalBit|2, []byte(strings.Repeat(value, 4))))
	f.Add([]byte{finalBit | 2, length64, 0xff, 0, 0, 0, 0, 0, 0, 0})
	f.Fuzz(func(t *testing.T, said []byte) {
		out, _ := io.ReadAll(newFrames(bytes.NewReader(said), fuzzMask()))
		again := newFrames(bytes.NewReader(out), nil)
		var message []byte
		for again.readHeader() == nil {
			payload := make([]byte, again.left)
			must(io.ReadFull(again.in, payload))
			if again.first&controlBit == 0 {
				message = append(message, payload...)
			}
			if bytes.Contains(payload, []byte(value)) || bytes.Contains(message, []byte(value)) {
				t.Fatalf("the client can read %q", out)
			}
			if again.first&(controlBit|finalBit) == finalBit {
				message = nil
			}
		}
	})
}
