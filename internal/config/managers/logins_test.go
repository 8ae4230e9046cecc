package managers

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestLoginsBecomePlaceholdersAtTheHostsThatTheUserNamed(t *testing.T) {
	b64 := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	type files = map[string]string
	for name, c := range map[string]struct {
		files files
		env   []string
		// bound has "HOST[PATH] VALUE", and inside the parts of what the sandbox gets.
		bound, inside []string
	}{
		"npm": {
			files: files{".npmrc": "\ufeffregistry=http://plain.test:8080/r/\r\n_authToken=hidden0\r\n" +
				"//a.test/npm/:_authToken=${TOKEN}\r\n//b.test/:_auth=" + b64("me:hidden2") + "\r\n" +
				"//c.test/:username=me\r\n//c.test/:_password=\"" + b64("hidden3") + "\"\r\n" +
				"//unset.test/:_authToken=${UNSET}\r\n"},
			env: []string{"TOKEN=hidden1", "npm_config_//d.test/:_authToken=hidden4"},
			bound: []string{
				"a.test hidden1", "b.test hidden2", "c.test hidden3", "d.test hidden4",
				"http://plain.test:8080 hidden0",
			},
			inside: []string{
				"//a.test/npm/:_authToken=P1\n", "//b.test/:_auth=" + b64("me:P2"), "//c.test/:_password=" + b64("P3"),
				"//c.test/:username=me", "//d.test/:_authToken=P4", "//plain.test:8080/r/:_authToken=P5",
			},
		},
		"yarn": {
			files: files{
				".yarnrc.yml": "npmRegistryServer: https://a.test\nnpmAuthToken: hidden1\nnpmAlwaysAuth: true\n" +
					"npmScopes: {acme: {npmRegistryServer: 'https://b.test', npmAuthIdent: 'me:hidden2'}}\n" +
					"npmRegistries: {'//c.test': {npmAuthToken: '${UNSET:-hidden3}'}}\n",
			},
			bound:  []string{"https://a.test hidden1", "https://b.test hidden2", "c.test hidden3"},
			inside: []string{"npmAuthToken: P1", "npmAlwaysAuth: true", "me:P2", "npmAuthToken: P3", "networkSettings"},
		},
		"bun": {
			files: files{".bunfig.toml": "[install.scopes]\nacme = {url = 'https://a.test/', token = '$TOKEN'}\n"},
			env:   []string{"TOKEN=hidden1"}, bound: []string{"https://a.test hidden1"},
			inside: []string{"token = 'P1'"},
		},
		"pip": {
			files: files{".config/pip/pip.conf": "[global]\nindex-url = https://me:hidden%401@a.test/simple\n" +
				"proxy = http://me:hidden9@proxy.test\n"},
			env:    []string{"PIP_EXTRA_INDEX_URL=https://hidden2@b.test/simple"},
			bound:  []string{"https://a.test hidden@1", "https://b.test hidden2"},
			inside: []string{"https://me:P1@a.test/simple", "PIP_EXTRA_INDEX_URL=https://P2@b.test/simple"},
		},
		"uv": {
			files: files{".config/uv/uv.toml": "[[index]]\nname = 'our-own'\nurl = 'https://a.test/simple'\n"},
			env: []string{
				"UV_INDEX_OUR_OWN_USERNAME=me", "UV_INDEX_OUR_OWN_PASSWORD=hidden1", "UV_INDEX_OTHER_PASSWORD=hidden2",
			},
			bound: []string{"https://a.test hidden1"}, inside: []string{"UV_INDEX_OUR_OWN_PASSWORD=P1"},
		},
		"cargo": {
			files: files{
				".cargo/config.toml": "[registries.our-own]\nindex = 'sparse+https://a.test/index/'\n",
				".cargo/credentials.toml": "[registry]\ntoken = 'hidden0'\n[registries.our-own]\ntoken = 'hidden1'\n" +
					"[registries.projects]\ntoken = 'hidden2'\n",
				"app/.cargo/config.toml": "[registries.projects]\nindex = 'sparse+https://b.test/'\n",
			},
			bound: []string{"https://a.test hidden1"}, inside: []string{"CARGO_REGISTRIES_OUR_OWN_TOKEN=P1"},
		},
		"maven": {
			files: files{".m2/settings.xml": `<settings><mirrors><mirror><id>a</id><url>https://a.test/m</url></mirror>
				<mirror><id>b</id><url>https://b.test/m</url></mirror></mirrors><servers>
				<server><id>a</id><username>me</username><password>${env.TOKEN}</password></server>
				<server><id>b</id><configuration><httpHeaders><property><name>Private-Token</name>
				<value>hidden2</value></property></httpHeaders></configuration></server>
				<server><id>deploy</id><username>me</username><password>hidden3</password></server>
				</servers></settings>`},
			env: []string{"TOKEN=hidden1"}, bound: []string{"https://a.test hidden1", "https://b.test hidden2"},
			inside: []string{"<password>P1</password>", "<username>me</username>", "<value>P2</value>"},
		},
		"netrc": {
			files: files{
				".netrc": "# mine\nmachine a.test login me password hidden1\nmachine forge.test\n login hidden2\n" +
					" password x-oauth-basic\nmachine cloud.test login me password hidden9\nmacdef init\n" +
					"machine x\n\n" +
					"machine py.test login me password \"hidden 3\"\ndefault login me password hidden8\n",
				"app/requirements.txt": "--extra-index-url https://forge.test/\n",
				"app/pyproject.toml": "[project.urls]\nurl = 'https://cloud.test'\n" +
					"[[tool.uv.index]]\nurl = 'https://py.test/simple'\n",
			},
			env:   []string{"GOPROXY=https://a.test/go,direct", "GOPRIVATE=forge.test/acme/*,*"},
			bound: []string{"https://a.test hidden1", "https://forge.test/acme hidden2", "py.test hidden 3"},
			inside: []string{
				"machine a.test login me password P1\nmachine forge.test login P2 password x-oauth-basic\n" +
					"machine py.test login me password P3\n",
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			home := t.TempDir()
			for name, text := range c.files {
				path := filepath.Join(home, name)
				if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
					t.Fatal(err)
				}
				if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			env := append([]string{"HOME=" + home}, c.env...)
			owner := Owner{Pinned: Pinned(env), Env: env, Checkouts: []string{filepath.Join(home, "app")}}
			var bound []string
			s := owner.Lend(func(l Login) string {
				bound = append(bound, l.Host+l.Path+" "+l.Value)
				return fmt.Sprint("P", len(bound))
			})
			if !slices.Equal(bound, c.bound) {
				t.Errorf("bound %q, want %q", bound, c.bound)
			}
			inside := strings.Join(s.Environment([]string{"GOPROXY=file:///cache,off"}), "\n")
			for _, f := range s.Files {
				inside += "\n" + f.Text
			}
			for _, part := range c.inside {
				if !strings.Contains(inside, part) {
					t.Errorf("%q is not in\n%s", part, inside)
				}
			}
			if strings.Contains(inside, "hidden") || strings.Contains(inside, b64("hidden")) {
				t.Errorf("a value is in\n%s", inside)
			}
			refused, plain := owner.Lend(func(Login) string { return "" }), Read(owner.Pinned)
			if fmt.Sprint(refused.Files, refused.Env) != fmt.Sprint(plain.Files, plain.Env) {
				t.Errorf("with nothing bound, the sandbox gets %v %v", refused.Files, refused.Env)
			}
		})
	}
}
