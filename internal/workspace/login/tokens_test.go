package login

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestARenewalTakesOnlyTokensAndDatesThatTheUserHasNotChanged(t *testing.T) {
	const lent = `{"key":null,"mcp":{"token":"m"},` +
		`"oauth":{"accessToken":"a","expiresAt":1,"refresh_token":"r","url":"u"}}`
	with := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(lent) }
	renewed := with(`"a"`, `"b"`, `"r"`, `"s"`, ":1", ":2")
	for name, c := range map[string]struct{ users, copied, want string }{
		"settings": {
			lent, `{"key":"x","hooks":1,"oauth":{"accessToken":"b","url":"x","id_token":"new"}}`, with(`"a"`, `"b"`),
		},
		"unchanged":                   {lent, lent, ""},
		"half written":                {lent, renewed[:40], ""},
		"other types":                 {lent, `{"mcp":"flat","oauth":{"accessToken":{},"expiresAt":"soon"}}`, ""},
		"emptied inside":              {lent, with(`"r"`, `""`, ":1", ":0"), ""},
		"renewed outside":             {renewed, lent, ""},
		"another account":             {with(`"r"`, `"other"`), renewed, ""},
		"logged out":                  {`{"mcp":{"token":"m"}}`, renewed, ""},
		"emptied outside for a reuse": {with(`"r"`, `""`), renewed, renewed},
		"each renewed one login":      {with(`"m"`, `"n"`), renewed, strings.Replace(renewed, `"m"`, `"n"`, 1)},
	} {
		got := versionOf([]byte(lent)).renew([]byte(c.users), []byte(c.copied))
		if strings.Join(strings.Fields(string(got)), "") != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
	if got := version(nil).renew([]byte(with(`"r"`, `""`)), []byte(renewed)); got != nil {
		t.Errorf("a file that was never lent gave %s", got)
	}
}

func TestAnotherAccountsLoginIsNoRenewal(t *testing.T) {
	file := func(user, account, token string) []byte {
		jwt := "h." + base64.RawURLEncoding.EncodeToString([]byte(`{"sub":"`+user+`"}`)) + "." + token
		return fmt.Appendf(nil, `{"last_refresh":%q,"tokens":{"id_token":%q,"refresh_token":%[1]q,"account_id":%[3]q}}`,
			token, jwt, account)
	}
	lent := file("me", "mine", "first")
	for _, copied := range [][]byte{file("other", "mine", "second"), file("me", "other", "second")} {
		if got := versionOf(lent).renew(lent, copied); got != nil {
			t.Errorf("the user's file became %s", got)
		}
	}
	if versionOf(lent).renew(lent, file("me", "mine", "second")) == nil {
		t.Error("the same account's renewal was dropped")
	}
}

func TestExpiryOfEachVendorsFile(t *testing.T) {
	jwt := "h." + base64.RawURLEncoding.EncodeToString([]byte(`{"exp":1790000000}`)) + ".s"
	at := time.Unix(1790000000, 0)
	for file, want := range map[string]time.Time{
		`{"claudeAiOauth":{"refreshToken":"r","expiresAt":1790000000000},
			"mcpOAuth":{"server":{"refreshToken":"r","expiresAt":5}}}`: at,
		`{"tokens":{"refresh_token":"r","access_token":"` + jwt + `"},"last_refresh":"2020-01-01T00:00:00Z"}`: at,
		`{"tokens":{"refresh_token":"r","access_token":"opaque"},"last_refresh":"2020-01-01T00:00:00Z"}`: time.Date(
			2020, 1, 9, 0, 0, 0, 0, time.UTC),
		`{"refresh_token":"r","expiry_date":1790000000000}`: at,
		`{"accessToken":"a","expiresAt":5}`:                 {},
		`not JSON`:                                          {},
	} {
		if got := expiry([]byte(file)); !got.Equal(want) {
			t.Errorf("%s expires at %v, want %v", file, got, want)
		}
	}
}
