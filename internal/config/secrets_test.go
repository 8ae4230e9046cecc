package config

import (
	"strings"
	"testing"

	"github.com/berth/berth/internal/config/tomlfile"
)

func TestWhereASecretMayGoUnencrypted(t *testing.T) {
	for text, want := range map[string]SecretHost{
		" API.example.com. ": {"api.example.com", 443, false}, "https://a.example:80/": {"a.example", 80, false},
		"a.example:8080": {"a.example", 8080, false}, "*.example.com:443": {"*.example.com", 443, false},
		"localhost": {"localhost", 443, false}, "https://localhost:8443": {"localhost", 8443, false},

		"http://a.example": {"a.example", 80, true}, "http://a.example:8080": {"a.example", 8080, true},
		"a.example:80": {"a.example", 80, true}, "[::1]:4873": {"::1", 4873, true},
	} {
		if got, err := ParseSecretHost(text); got != want {
			t.Errorf("%q: %v, %v", text, got, err)
		}
	}
}

func TestMistakesInSecretsAndNetworkAreNamedWithoutAPassword(t *testing.T) {
	for text, want := range map[string]string{
		`[secrets.A]`: "no hosts", `secrets.A.hosts = ["*"]`: "anyone", `secrets.A.hosts = ["*.com:443"]`: "anyone",
		`secrets.A.hosts = ["a.example:*"]`: "not a host", `secrets.A.hosts = ["https://a.example/v1"]`: "not a host",
		`secrets.A.hosts = ["me:hunter2@a.example"]`:                "not a host",
		`secrets.A = {hosts = ["a.example"], path = "v1"}`:          "path of a URL",
		`secrets.A = {hosts = ["a.example"], headers = ["X Key:"]}`: "cannot carry",
		`network.proxy = "ftp://me:hunter2@proxy"`:                  "proxy's address",
		`network.proxy = "http://me:hunter2%@proxy"`:                "proxy's address",
		`network.ca_files = ["root.pem"]`:                           "root.pem",
	} {
		_, err := parse(tomlfile.File{Name: "config.toml", Text: []byte(text)})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", text, err)
		}
	}
}
