package secret

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/berth/berth/fault"
)

const value = "sk-ant-api03-0123456789abcdefghijklmnopqrstuvwxyz"

var api = Destination{Host: "api.example.com", Port: 443, Encrypted: true}

func bind(t testing.TB, v *Vault, b Binding) string {
	t.Helper()
	b.Name, b.Hosts = "KEY", append(b.Hosts, api.Host)
	placeholder, err := v.Bind(b)
	if err != nil {
		t.Fatal(err)
	}
	return placeholder
}

// sent returns what a placeholder becomes on the way to a destination.
func sent(t *testing.T, v *Vault, to Destination, placeholder string) string {
	t.Helper()
	r := httptest.NewRequest("GET", "/", nil)
	r.Header.Set("X-Api-Key", placeholder)
	if _, err := v.Apply(to, r); err != nil {
		t.Fatal(err)
	}
	return r.Header.Get("X-Api-Key")
}

func TestAPlaceholderHasTheShapeOfItsValueAndNoMore(t *testing.T) {
	jwt := "eyJhbGciOiJub25lIn0.eyJzdWIiOiJtZSJ9."
	for value, want := range map[string]string{
		value:                         `sk-ant-api03-berth\w{31}`,
		"sk-a-password":               `berth\w{15}`,
		jwt + strings.Repeat("s", 43): regexp.QuoteMeta(jwt) + `berth\w{38}`,
		strings.Repeat("p/", 20):      `berth\w{35}`,
	} {
		if got := bind(t, NewVault("w"),
			Binding{Value: value}); !regexp.MustCompile("^" + want + "$").MatchString(got) {
			t.Errorf("%s has the placeholder %s", value, got)
		}
	}
	of := func(seed, value string) string { return bind(t, NewVault(seed), Binding{Value: value}) }
	if of("w", value) == of("other", value) || of("w", value) != of("w", strings.ReplaceAll(value, "z", "Z")) {
		t.Error("a placeholder has to follow from the workspace, and not from the value")
	}
}

func TestEachProcessKeepsTheValueOfItsCaller(t *testing.T) {
	workspace := NewVault("w")
	shared := bind(t, workspace, Binding{Value: value + "\n"})
	one, two := workspace.Child(), workspace.Child()
	first, second := bind(t, one, Binding{Value: "first-value"}), bind(t, two, Binding{Value: "other-value"})
	later := bind(t, workspace, Binding{Value: value + "2"})
	for i, c := range []struct {
		vault             *Vault
		placeholder, want string
	}{
		{workspace, shared, value}, {workspace, later, value + "2"}, {one, shared, value}, {one, first, "first-value"},
		{workspace, first, first}, {two, first, first}, {Union(one, two), second, "other-value"},
	} {
		if got := sent(t, c.vault, api, c.placeholder); got != c.want {
			t.Errorf("case %d: sent %q, want %q", i, got, c.want)
		}
	}
	if again := bind(t, workspace.Child(), Binding{Value: "first-value"}); again != first {
		t.Error("the next run of an agent has another placeholder, so it would ask about its key again")
	}
}

func TestARenewedValueIsSentAndMasked(t *testing.T) {
	v := NewVault("w")
	placeholder := bind(t, v, Binding{
		Value: value, Current: func(context.Context) (string, error) { return "the-renewed-token", nil },
	})
	if got := sent(t, v, api, placeholder); got != "the-renewed-token" || !slices.Contains(v.Values(), got) {
		t.Errorf("sent %q, and would redact %q", got, v.Values())
	}
}

func TestOnlyBoundHostsGetTheValue(t *testing.T) {
	v := NewVault("w")
	placeholder := bind(t, v, Binding{Value: value, Hosts: []string{"*.example.org:8443"}})
	for to, want := range map[Destination]string{
		{"a.b.example.org", 8443, true}: value, {"example.org", 8443, true}: placeholder,
		{"badexample.org", 8443, true}: placeholder, {"a.example.org", 443, true}: placeholder,
		{"x.api.example.com", 443, true}: placeholder, {"api.example.com", 80, false}: placeholder,
	} {
		if got := sent(t, v, to, placeholder); got != want {
			t.Errorf("%v got %q", to, got)
		}
	}
	if _, err := v.Bind(Binding{Name: "KEY", Value: "a\r\nHost: b"}); !fault.Is(err, fault.Invalid) {
		t.Errorf("a value with a line break: %v", err)
	}
	if text := fmt.Sprintf("%v %+v", Binding{Value: value}, Binding{Value: value}); strings.Contains(text, value) {
		t.Error("a binding prints its value")
	}
}

func TestLimitsOnMethodAndPath(t *testing.T) {
	v := NewVault("w")
	placeholder := bind(t, v, Binding{Value: value, Path: "/npm/", ReadOnly: true})
	const asJSON, asFetch = " Content-Type:application/json", " Content-Type:application/x-git-upload-pack-request"
	for line, allowed := range map[string]bool{
		"GET /npm": true, "HEAD /npm/@acme%2fui": true, "POST /npm/-/npm/v1/security/advisories/bulk" + asJSON: true,
		"POST /npm/a.git/git-upload-pack" + asFetch: true,

		"PUT /npm/ui": false, "DELETE /npm/ui": false, "TRACE /npm": false, "POST /npm/a.git/git-receive-pack": false,
		"POST /npm/git-upload-pack" + asJSON: false, "POST /npm/upload?/git-upload-pack" + asFetch: false,
		"POST /npm/upload;/git-upload-pack" + asFetch: false, "GET /npm/ui X-HTTP-Method-Override:DELETE": false,
		"GET /npm/ui?_method=DELETE": false, "GET /npm/ui Upgrade:websocket": false,
		"GET /npm2": false, "GET /npm/../admin": false, "GET /npm/%2e%2e/admin": false, "GET /npm/..": false,
		"GET /npm/..;/admin": false, "GET /npm/%252e%252e/admin": false, `GET /npm/..%5cadmin`: false,
	} {
		words := append(strings.Fields(line), "Accept:*/*")
		r := httptest.NewRequest(words[0], words[1], nil)
		name, text, _ := strings.Cut(words[2], ":")
		r.Header.Set(name, text)
		if _, err := v.Apply(api, r); err != nil {
			t.Errorf("%s, with no placeholder: %v", line, err)
		}
		r.Header.Set("Authorization", "Bearer "+placeholder)
		if _, err := v.Apply(api, r); (err == nil) != allowed || err != nil && !fault.Is(err, fault.Denied) {
			t.Errorf("%s: %v", line, err)
		}
	}
}

func TestAReadOnlyLoginIsNotTradedForAnother(t *testing.T) {
	for target, allowed := range map[string]bool{
		"/artifactory/api/npm/npm/auth": true, "/artifactory/api/npm/npm/auth/-/auth-1.0.0.tgz": true, "/token": true,
		"/v2/token?scope=repository:acme/app:pull": true, "/runners?scope=active": true,

		"/artifactory/api/security/apiKey": false, "/artifactory/api//npm/./auth/": false,
		"/artifactory/api/npm/npm/auth/acme": false, "/artifactory/api;/npm/auth": false,
		"/conan/v1/users/authenticate": false, "/api/v1/api_key.json": false,
		"/jwt/auth?scope=repository:a:pull&scope=repository:a:push,pull": false, "/v2/token?offline_token=true": false,
		"/v2/token?scope=repository:a:*+repository:b:pull": false, "/ui?a=b;_method=PUT": false,
	} {
		if got := reads(httptest.NewRequest("GET", target, nil)); got != allowed {
			t.Errorf("%s counts as reading: %v", target, got)
		}
	}
	r := httptest.NewRequest("GET", "/ui", nil)
	r.Header["X-Http-Method-Override"] = []string{"", "PUT"}
	if reads(r) {
		t.Error("an empty line hid the next one of its header")
	}
}

func TestAValueIsMaskedInItsUsualEncodings(t *testing.T) {
	const odd = `pass/word+"with<odd>?characters~`
	var m Mask
	m.Add(odd)
	quoted, _ := json.Marshal(odd)
	texts := []string{odd, string(quoted), url.QueryEscape(odd)}
	for _, before := range []string{"", "a", "ab"} {
		for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.RawURLEncoding} {
			texts = append(texts, encoding.EncodeToString([]byte(before+odd+"after")))
		}
	}
	for _, text := range texts {
		if got := m.Text(text); len(got) != len(text) || strings.Count(got, "x") < len(odd) {
			t.Errorf("%s became %s", text, got)
		}
	}
}

func TestAShortPasswordIsMaskedOnlyAsItWasSent(t *testing.T) {
	v := NewVault("w")
	r := httptest.NewRequest("GET", "/", nil)
	r.SetBasicAuth("me", bind(t, v, Binding{Value: "admin"}))
	x, err := v.Apply(api, r)
	if err != nil {
		t.Fatal(err)
	}
	if got := x.Mask.Text("admin " + r.Header.Get("Authorization")); !regexp.MustCompile(`^admin \w+ ?x+$`).
		MatchString(got) {
		t.Errorf("got %q", got)
	}
}

// checkStream compares a stream with plain replacement of the whole.
func checkStream(t *testing.T, value, text string, seed uint64) {
	var m Mask
	m.add(value, strings.Repeat("\xff", len(value)))
	want := []byte(text)
	for at := range len(text) {
		if strings.HasPrefix(text[at:], value) {
			copy(want[at:], m.patterns[0].cover)
		}
	}
	if got := m.Text(text); got != string(want) {
		t.Fatalf("whole: %q, want %q", got, want)
	}
	random := rand.New(rand.NewPCG(seed, 0))
	var pieces, again []io.Reader
	for rest := text; rest != ""; {
		n := 1 + random.IntN(min(len(rest), 2*len(value)))
		again = append(again, strings.NewReader(rest[:n]))
		pieces, rest = append(pieces, strings.NewReader(rest[:n])), rest[n:]
	}
	if got, err := io.ReadAll(m.SteadyReader(io.MultiReader(again...))); string(got) != string(want) || err != nil {
		t.Fatalf("steadily: %q, want %q: %v", got, want, err)
	}
	source := io.MultiReader(pieces...)
	if seed%2 == 0 {
		source = iotest.DataErrReader(source)
	}
	got, err := io.ReadAll(m.Reader(source))
	if len(got) != len(want) || err != nil {
		t.Fatalf("%q, want %q: %v", got, want, err)
	}
	// Only the lead of a value may have passed.
	for at := range got {
		lead := false
		for start := max(0, at-maxLead+1); start <= at; start++ {
			lead = lead || strings.HasPrefix(text[start:], value)
		}
		if got[at] != want[at] && (!lead || got[at] != text[at]) {
			t.Fatalf("%q, want %q", got, want)
		}
	}
}

func TestAValueIsMaskedWhereverAStreamIsSplit(t *testing.T) {
	for seed := range uint64(3000) {
		random := rand.New(rand.NewPCG(seed, 1))
		word := func(n int) (text string) {
			for range n {
				text += "ab"[random.IntN(2):][:1]
			}
			return text
		}
		value, text := word(shortestMasked+random.IntN(40)), ""
		for range 6 {
			text += []string{value, value[:random.IntN(len(value))], word(random.IntN(9))}[random.IntN(3)]
		}
		checkStream(t, value, text, seed)
	}
}

func FuzzStream(f *testing.F) {
	f.Add("abababab", "xabababababx", uint64(1))
	f.Add(value, value[:20]+value+value, uint64(2))
	f.Fuzz(func(t *testing.T, value, text string, seed uint64) {
		if len(value) >= shortestMasked {
			checkStream(t, value, text, seed)
		}
	})
}

// Whatever a header is made of, an echo of it as it was sent shows no value.
func FuzzApply(f *testing.F) {
	f.Add("Authorization", "Bearer ", "", false)
	f.Add("Authorization", "me:", "", true)
	f.Add("Referer", "", ":", false)
	f.Fuzz(func(t *testing.T, name, before, after string, basic bool) {
		v := NewVault("w")
		line := before + bind(t, v, Binding{Value: value}) + after
		if basic {
			line = "Basic " + base64.StdEncoding.EncodeToString([]byte(line))
		}
		r := &http.Request{Method: "GET", URL: &url.URL{Path: "/"}, Header: http.Header{}}
		r.Header.Set(name, line)
		x, err := v.Apply(api, r)
		if err != nil {
			t.Fatal(err)
		}
		now := r.Header.Get(name)
		if changed := now != line; changed != slices.Contains(authentication, http.CanonicalHeaderKey(name)) {
			t.Fatalf("%s: %q became %q", name, line, now)
		}
		echo := x.Mask.Text(now)
		decoded, _ := base64.StdEncoding.DecodeString(strings.TrimPrefix(echo, "Basic "))
		if strings.Contains(echo+string(decoded), value) {
			t.Fatalf("the echo is %q", echo)
		}
	})
}
