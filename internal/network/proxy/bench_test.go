package proxy

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"testing"
)

// BenchmarkDownload leaves out the stream to the guest, which the row "proxy" of
// internal/dev/bench includes. It is for profiling.
func BenchmarkDownload(b *testing.B) {
	const blocks = 32
	block := make([]byte, 1<<20)
	must(rand.Read(block))
	s := newSite(b, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", fmt.Sprint(blocks*len(block)))
		for range blocks {
			_, _ = w.Write(block)
		}
	})
	for _, http2 := range []bool{false, true} {
		for _, host := range []string{"api", "other"} {
			b.Run(fmt.Sprintf("http2=%v/ended=%v", http2, host == "api"), func(b *testing.B) {
				transport := s.transport("http", http2)
				transport.HTTP2 = &http.HTTP2Config{MaxReadFrameSize: 16 << 10} // as most clients have it
				b.SetBytes(int64(blocks * len(block)))
				for b.Loop() {
					response, err := transport.RoundTrip(s.request("GET", s.url(host, "/"), nil))
					if err != nil {
						b.Fatal(err)
					}
					must(io.Copy(io.Discard, response.Body))
					_ = response.Body.Close()
				}
			})
		}
	}
}
