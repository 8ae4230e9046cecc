package main

import (
	"crypto/rand"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// proxying has curl in one workspace talk to two equal servers. A secret is bound to
// the first, so the proxy ends its TLS. The second gets a plain tunnel.
func proxying(l *lab, runs int) (results []result) {
	const megabytes, requests, value = 256, 200, "ghp_0123456789abcdefghijklmnopqrstuvwxyz"
	block := make([]byte, 1<<20)
	get(io.ReadFull(rand.Reader, block))
	roots := filepath.Join(l.scratch(), "root.pem")
	start := func(granted bool) string {
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.HasSuffix(r.Header.Get("Authorization"), value) != granted {
				w.WriteHeader(http.StatusUnauthorized)
			} else if r.URL.Path == "/large" {
				w.Header().Set("Content-Length", strconv.Itoa(megabytes<<20))
				for range megabytes {
					_, _ = w.Write(block) // curl reports a short download
				}
			} else {
				_, _ = w.Write(block[:1<<10])
			}
		}))
		server.EnableHTTP2 = true
		server.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
		server.StartTLS()
		l.cleanups = append(l.cleanups, server.Close)
		write(roots, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
		return server.Listener.Addr().String()
	}
	ended, tunnelled := start(true), start(false)
	repo := l.scratch()
	write(filepath.Join(repo, "berth.toml"), `secrets = ["TOKEN"]`)
	l.run(repo, "sh", "-ec", "git init -q; git add .; git commit -qm Start")
	u := l.user(repo, fmt.Sprintf("%s[network]\nca_files = [%q]\n[secrets.TOKEN]\nhosts = [%q]\n"+
		"[sandbox]\nhosts = [%[3]q, %q]\n", noSpares, roots, ended, tunnelled))
	u.extra = []string{"TOKEN=" + value}
	u.do("trust", "--yes")
	u.do("new", "task")
	for _, version := range []string{"1.1", "2"} {
		// curl times each transfer itself. Of several, the median is one on a warm connection.
		fetch := func(host, path string) trial {
			return func(int) time.Duration {
				var seconds samples
				for text := range strings.FieldsSeq(u.sh("task", fmt.Sprintf(`curl -sSf --http%s --noproxy '' `+
					`-H "Authorization: Bearer $TOKEN" -o /dev/null -w '%%{time_total}\n' 'https://%s%s'`,
					version, host, path))) {
					seconds = append(seconds, get(strconv.ParseFloat(text, 64)))
				}
				return time.Duration(seconds.median() * float64(time.Second))
			}
		}
		small := fmt.Sprintf("/small?[1-%d]", requests)
		warm := interleave(runs, fetch(ended, small), fetch(tunnelled, small))
		results = append(results,
			interleave(runs, fetch(ended, "/large"), fetch(tunnelled, "/large")).
				against(fmt.Sprintf("%d MiB from a host that has a secret, HTTP/%s", megabytes, version),
					"from one that has none", 1/0.7),
			figure("what a secret adds to a request on a warm connection, HTTP/"+version,
				1000*(warm.ours.median()-warm.theirs.median()), "µs", 1000))
	}
	return results
}
