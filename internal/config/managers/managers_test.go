package managers_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/berth/berth/internal/config/managers"
	"github.com/berth/berth/internal/dev/gittest"
)

// The secret is hunter2 throughout.
func TestSettingsApplyWithoutTheirCredentials(t *testing.T) {
	for name, c := range map[string]struct{ text, kept, logins string }{
		".npmrc": {
			"registry = https://me:p@ss,hunter2@a.example.com/ # ours\n@us:registry=https://b.example.com/@us/\n" +
				"//b.example.com/:_authToken=hunter2\nlegacy-peer-deps=true\ncache=/big\nnew-setting=hunter2\n",
			"@us:registry=https://b.example.com/@us/\nlegacy-peer-deps=true\nregistry=https://a.example.com/\n",
			"a.example.com b.example.com",
		},
		".yarnrc": {
			"registry \"https://a.example.com/?key=hunter2\"\n", `"registry" "https://a.example.com/"`, "a.example.com",
		},
		".yarnrc.yml": {
			"npmScopes:\n  us:\n    npmRegistryServer: https://a.example.com\n    npmAuthToken: hunter2\n" +
				"npmRegistries:\n  //b.example.com:\n    npmAuthIdent: me:hunter2\n",
			"npmScopes:\n  us:\n    npmRegistryServer: https://a.example.com\nnetworkSettings:",
			"a.example.com b.example.com",
		},
		".bunfig.toml": {
			"[install]\nregistry = { url = \"https://a.example.com\", token = \"hunter2\" }\n",
			"url = 'https://a.example.com'", "a.example.com",
		},
		".config/pip/pip.conf": {
			"[global]\nextra-index-url =\n  https://hunter2@a.example.com/s\n" +
				"  https://b.example.com/hunter2AbCdEfGh12/s\n",
			"[global]\nextra-index-url = https://a.example.com/s https://b.example.com/redacted/s\n",
			"a.example.com b.example.com",
		},
		".config/uv/uv.toml": {
			"[[index]]\nurl = \"https://me:hunter2@a.example.com/s\"\ndefault = true\n",
			"[[index]]\ndefault = true\nurl = 'https://a.example.com/s'", "a.example.com",
		},
		".config/go/env": {
			"GOPROXY=https://me:hunter2@a.example.com,https://b.example.com|direct\nGOPRIVATE=*.example.com\n",
			"GOPRIVATE=*.example.com\nGOPROXY=https://a.example.com,https://b.example.com|direct\n", "a.example.com",
		},
		".cargo/config.toml": {
			"[registries.us]\nindex = \"sparse+https://a.example.com/\"\ntoken = \"hunter2\"\n[env]\nA = \"hunter2\"\n",
			"index = 'sparse+https://a.example.com/'", "a.example.com",
		},
		".m2/settings.xml": {
			`<?xml version="1.0" encoding="ISO-8859-1"?><settings xmlns="urn:x">
			<servers><server><id>us</id><username>me</username><password>hunter2</password></server></servers>
			<mirrors><mirror><id>us</id><url> https://a.example.com/m </url><mirrorOf>*</mirrorOf></mirror></mirrors>
			<profiles><profile><properties><db>hunter2</db></properties></profile></profiles></settings>`,
			"<mirrorOf>*</mirrorOf>\n      <url>https://a.example.com/m</url>", "a.example.com",
		},
		".gradle/gradle.properties": {"org.gradle.caching=true\nsigning=hunter2\n", "org.gradle.caching=true\n", ""},
		".bundle/config": {
			"---\nBUNDLE_A__EXAMPLE__COM: \"me:hunter2\"\nBUNDLE_MIRROR__ALL: \"https://a.example.com\"\n" +
				"BUNDLE_BUILD__PG: \"--with-x\"\n",
			"BUNDLE_MIRROR__ALL: https://a.example.com\n", "a.example.com",
		},
	} {
		for _, text := range []string{c.text, "\ufeff" + strings.ReplaceAll(c.text, "\n", "\r\n")} {
			home := gittest.Dir(t)
			gittest.Write(t, home, map[string]string{name: text})
			s := managers.Read([]string{"HOME=" + home})
			at := slices.IndexFunc(s.Files, func(f managers.File) bool { return f.Name == name })
			if at < 0 || !strings.Contains(s.Files[at].Text, c.kept) || strings.Contains(fmt.Sprint(s), "hunter2") {
				t.Errorf("%s gave %v", name, s)
			}
			var hosts []string
			for _, credential := range s.Credentials {
				if strings.Contains(credential.Secret, "hunter2") {
					hosts = append(hosts, credential.Host)
				}
			}
			if slices.Sort(hosts); strings.Join(hosts, " ") != c.logins {
				t.Errorf("%s has logins for %q, want %s", name, hosts, c.logins)
			}
		}
	}
}

func TestWhatIsPinnedHasNoCredentialAndReadsTheSame(t *testing.T) {
	home := gittest.Dir(t)
	gittest.Write(t, home, map[string]string{"own.rc": "@us:registry=${US}/npm\n", ".yarnrc.yml": "a: [hunter2"})
	env := []string{
		"HOME=" + home, "NPM_CONFIG_USERCONFIG=" + home + "/own.rc", "US=https://me:hunter2@a.example.com",
		"PIP_INDEX_URL=https://me:hunter2@b.example.com/s", "GOPRIVATE=example.com", "GOOGLE_TOKEN=hunter2",
		"CARGO_REGISTRIES_US_TOKEN=hunter2", "npm_config_//a.example.com/:_authToken=hunter2",
		"UV_INDEX_US_PASSWORD=hunter2", "YARN_NPM_AUTH_TOKEN=hunter2", "BUNDLE_A__EXAMPLE__COM=hunter2",
	}
	pinned := managers.Pinned(env)
	now, later := managers.Read(env), managers.Read(pinned)
	if strings.Contains(fmt.Sprint(pinned, now), "hunter2") || !slices.Equal(now.Files, later.Files) {
		t.Errorf("pinned %q\nnow   %v\nlater %v", pinned, now, later)
	}
	const want = "[PIP_INDEX_URL=https://b.example.com/s GOPRIVATE=example.com] " +
		"[{npm https://a.example.com/npm false} {pip https://b.example.com/s true}] 1"
	if got := fmt.Sprint(later.Env, later.Registries, len(later.Unreadable)); got != want {
		t.Errorf("got %s", got)
	}
}

func TestALoginThatIsOddlyWrittenStaysOutsideToo(t *testing.T) {
	for _, login := range []string{
		"me:hunter2@", "hunter2@", "https://me:hunter2?x@", "https://me:hunter2/@", "https://me:x hunter2@",
		"https://me:x/hunter2@", "https://me:x/y,hunter2@",
	} {
		pinned := managers.Pinned([]string{"GOPROXY=" + login + "a.example.com"})
		if len(pinned) != 1 || strings.Contains(pinned[0], "hunter2") {
			t.Errorf("%s gave %q", login, pinned)
		}
	}
}

func TestPNPMsRecordNamesTheSandboxsStore(t *testing.T) {
	const store = `"/w/.local/share/pnpm/store/v10"`
	for text, want := range map[string]string{
		"a: 1\nstoreDir: /h/store/v10\nvirtualStoreDir: .pnpm\n": "a: 1\nstoreDir: " + store +
			"\nvirtualStoreDir: .pnpm\n",
		"storeDir: >-\n  /h/store/v10\n":             "storeDir: " + store + "\n",
		"{\n  \"storeDir\": \"/h/my store/v10\",\n}": "{\n  \"storeDir\": " + store + ",\n}",
		"const storeDir = 1\n":                       "const storeDir = 1\n",
	} {
		if got := managers.MovePNPMStore([]byte(text), "/w"); string(got) != want {
			t.Errorf("%q became %q", text, got)
		}
	}
}

func TestATokenInAPathStaysOutsideAndANameDoesNot(t *testing.T) {
	const uuid = "0f8fad5b-d9cb-469f-a165-70867728950e"
	for _, path := range []string{
		"k3x9q2mz/us", "x7kq2m9fp4wz8r1d/us", "aBcXyZqW/us", "5f3acbde/us", "qzkxwvrtplmna/us", "1aB2cD-x9Yz3kLm8Qp/us",
		"t/hunter/us", "F/us/auth/hunter/npm", uuid + "/us", "priv/12345678/us",
	} {
		if got := managers.WithoutLogins("https://a.example.com/" + path); !strings.Contains(got, "/redacted/") {
			t.Errorf("%s gave %s", path, got)
		}
	}
	for _, path := range []string{
		"repository/maven-public/", "maven2", "artifactory/api/npm/npm-virtual/",
		"api/v4/projects/12345678/packages/pypi",
		"us/" + uuid + "/_packaging/" + uuid + "/npm/registry/", "whl/cu118", "whl/rocm6.2.4", "root/pypi/+simple/",
		"MyCompanyFeed/npm", "repository/k8s-python3-proxy", "libs-release-local", "mirror.rs-index", "@us%2fapp",
		"content/repositories/thirdpartysnapshots", "api/v1/crates/{crate}/{sha256-checksum}", "pypi20240101/simple",
		"python-build-standalone/releases/download", "log4j2/x86_64", "nightlybuilds/", "auth/",
		"MyOwnNpmFeed", "MyCompanyInternalPythonPackages",
	} {
		if got := managers.WithoutLogins("https://a.example.com/" + path); got != "https://a.example.com/"+path {
			t.Errorf("%s gave %s", path, got)
		}
	}
}

func TestALoginInsideAnotherSettingStaysOutside(t *testing.T) {
	home := gittest.Dir(t)
	gittest.Write(t, home, map[string]string{
		".npmrc":               "registry=https://a.example.com/\r//a.example.com/:_authToken=hunter2\r",
		".config/pip/pip.conf": "[global]\ntimeout = 60\n  password = hunter2\n",
		".cargo/config.toml": "[alias]\na = 'publish --token hunter2'\nb = ['publish', '--token', 'hunter2']\n" +
			"c = ['check', '--all']\n",
	})
	env := []string{"HOME=" + home, "BUNDLE_MIRROR__HTTPS://me:hunter2@a.example.com/=https://b.example.com"}
	got := fmt.Sprint(managers.Read(env), managers.Pinned(env))
	if strings.Contains(got, "hunter2") || !strings.Contains(got, "registry=https://a.example.com/\n") ||
		!strings.Contains(got, "--all") {
		t.Errorf("got %s", got)
	}
}
