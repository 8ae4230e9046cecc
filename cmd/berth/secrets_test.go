package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/berth/berth/internal/network/certs"
)

func TestSecretsWithRealClients(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{Dir: "testdata/secrets", Cmds: scriptCommands(), Setup: setUpWithRustup})
}

// secrethost VALUE starts an HTTPS server at $SECRETHOST, whose root is in $WORK/root.pem.
// It answers only a request that has the value as its token or password. Besides an echo
// of that, it has the least that git, npm, pip and Cargo take for a server of theirs.
func cmdSecretHost(ts *testscript.TestScript, neg bool, args []string) {
	usage(ts, !neg && len(args) == 1, "secrethost VALUE")
	authority, err := certs.NewAuthority()
	ts.Check(err)
	leaf, err := authority.Issue("127.0.0.1")
	ts.Check(err)
	root := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: authority.Root.Raw})
	ts.Check(os.WriteFile(filepath.Join(ts.Getenv("WORK"), "root.pem"), root, 0o644))
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token := r.Header.Get("Authorization")
		if _, password, basic := r.BasicAuth(); basic {
			token = password
		}
		if strings.TrimPrefix(token, "Bearer ") != args[0] {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			http.Error(w, "unknown", http.StatusUnauthorized)
			return
		}
		serveGranted(w, r)
	}))
	server.TLS, server.EnableHTTP2 = &tls.Config{Certificates: []tls.Certificate{*leaf}}, true
	server.TLS.NextProtos, server.Config.ErrorLog = []string{"h2", "http/1.1"}, log.New(io.Discard, "", 0)
	server.StartTLS()
	ts.Defer(server.Close)
	ts.Setenv("SECRETHOST", server.Listener.Addr().String())
	ts.Setenv("SECRETPORT", server.URL[strings.LastIndex(server.URL, ":")+1:])
}

func serveGranted(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/repo.git/info/refs":
		fmt.Fprintf(w, "%040d\trefs/heads/granted\n", 1)
	case "/repo.git/HEAD":
		fmt.Fprintln(w, "ref: refs/heads/granted")
	case "/npm/granted":
		fmt.Fprintf(w, `{"name": "granted", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {"name": "granted",
			"version": "1.0.0", "dist": {"tarball": "https://%s/npm/granted.tgz"}}}}`, r.Host)
	case "/npm/granted.tgz":
		const manifest = `{"name": "granted", "version": "1.0.0"}`
		packed := gzip.NewWriter(w)
		archive := tar.NewWriter(packed)
		_ = archive.WriteHeader(&tar.Header{Name: "package/package.json", Mode: 0o644, Size: int64(len(manifest))})
		_, _ = io.WriteString(archive, manifest)
		_, _ = archive.Close(), packed.Close()
	case "/simple/granted/":
		w.Header().Set("Content-Type", "text/html")
		fmt.Fprint(w, `<!DOCTYPE html><a href="granted-1.0.0-py3-none-any.whl">granted-1.0.0-py3-none-any.whl</a>`)
	case "/cargo/config.json":
		fmt.Fprintf(w, `{"dl": "https://%s/crates", "auth-required": true}`, r.Host)
	case "/cargo/gr/an/granted":
		fmt.Fprintf(w, `{"name": "granted", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "%064d"}`, 1)
	default:
		w.Header().Set("Echo", r.Header.Get("Authorization"))
		fmt.Fprintln(w, "granted", r.Header.Get("Authorization"))
	}
}

// holds TEXT DIR... checks that some file has a text, as it is or once it is decompressed.
func cmdHolds(ts *testscript.TestScript, neg bool, args []string) {
	usage(ts, len(args) >= 2, "holds TEXT DIR...")
	decoder, err := zstd.NewReader(nil)
	ts.Check(err)
	defer decoder.Close()
	var found []string
	for _, dir := range args[1:] {
		ts.Check(filepath.WalkDir(ts.MkAbs(dir), func(path string, entry fs.DirEntry, _ error) error {
			if entry == nil {
				return fmt.Errorf("there is no %s", dir)
			} else if !entry.Type().IsRegular() {
				return nil
			}
			data, _ := os.ReadFile(path)                    // it may have gone meanwhile
			texts := append(unpack(decoder, data), data...) // a pack has many frames
			if bytes.Contains(texts, []byte(args[0])) {
				found = append(found, path)
			}
			return nil
		}))
	}
	if (len(found) > 0) == neg {
		ts.Fatalf("the text is in %q", found)
	}
}

// unpack returns what the zstd frames anywhere in data hold, or a loose git object.
func unpack(decoder *zstd.Decoder, data []byte) (text []byte) {
	if object, err := zlib.NewReader(bytes.NewReader(data)); err == nil {
		text, _ = io.ReadAll(object)
	}
	const magic = "\x28\xb5\x2f\xfd"
	for _, frame := range bytes.Split(data, []byte(magic))[1:] {
		text, _ = decoder.DecodeAll(append([]byte(magic), frame...), text)
	}
	return text
}
