package fullduplex

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestOnlyAnEarlyAnswerEndsItsConnection(t *testing.T) {
	echo := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var first []byte
		if r.URL.Path == "/late" {
			first, _ = io.ReadAll(r.Body)
		}
		w.WriteHeader(http.StatusOK)
		_ = http.NewResponseController(w).Flush()
		rest, _ := io.ReadAll(r.Body)
		_, _ = w.Write(append(first, rest...))
	})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { Serve(echo, w, r) }))
	defer server.Close()
	for path, closes := range map[string]bool{"/early": true, "/late": false} {
		response, err := server.Client().Post(server.URL+path, "text/plain", strings.NewReader("body"))
		if err != nil {
			t.Fatal(err)
		}
		echoed, _ := io.ReadAll(response.Body)
		_ = response.Body.Close()
		if string(echoed) != "body" || response.Close != closes {
			t.Errorf("%s: got %q, and the connection ends: %v", path, echoed, response.Close)
		}
	}
}
