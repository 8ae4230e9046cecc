package managers

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/berth/berth/internal/base/caller"
)

// pnpmStore returns where pnpm keeps its packages in a sandbox with that home.
func pnpmStore(home string) string { return filepath.Join(home, ".local/share/pnpm/store") }

// MovePNPMStore makes a node_modules/.modules.yaml name a sandbox's store, since pnpm
// refuses to add to packages that came from another. Other text stays as it is.
func MovePNPMStore(text []byte, home string) []byte {
	if !bytes.Contains(text, []byte("storeDir")) {
		return text
	}
	// It is YAML up to pnpm 10, and then JSON. The path ends in the store's version.
	at := regexp.MustCompile(`(?m)^\s*"?storeDir"?: (?:>-\s+)?(.*/(v\d+)["']?),?$`).FindSubmatchIndex(text)
	if at == nil {
		return text
	}
	quoted, _ := json.Marshal(filepath.Join(pnpmStore(home), string(text[at[4]:at[5]]))) // a string always encodes
	start := at[0] + bytes.Index(text[at[0]:], []byte(": ")) + len(": ")
	return slices.Concat(text[:start], quoted, text[at[3]:])
}

// Environment returns what the settings add to a sandbox's own environment.
func (s Settings) Environment(base caller.Environ) []string {
	home := base.Get("HOME")
	// pnpm 12 leaves a store that it cannot link from, such as an overlay, unless told.
	env := append([]string{"pnpm_config_store_dir=" + pnpmStore(home)}, s.Env...)
	// Java takes its home from the system's list of users, not from HOME.
	env = append(env, "GRADLE_USER_HOME="+filepath.Join(home, ".gradle"))
	// A sandbox without mounts has the user's module cache in front of Go's default proxy.
	if cache, _, found := strings.Cut(base.Get("GOPROXY"), ","); found && s.goProxy != "" {
		env = append(env, "GOPROXY="+cache+","+s.goProxy)
	}
	return env
}

// yarnDirect makes up for NO_PROXY, which Yarn 2 and later do not read, and for
// which they have no variable.
const (
	yarnFile   = ".yarnrc.yml"
	yarnDirect = `networkSettings:
  "{localhost,*.localhost,127.0.0.1,0.0.0.0}": {httpProxy: "", httpsProxy: ""}
`
)

func (s *Settings) addYarnDirect() {
	for i, f := range s.Files {
		if f.Name == yarnFile {
			s.Files[i].Text += yarnDirect
			return
		}
	}
	f := File{Name: yarnFile, Text: yarnDirect}
	if len(s.Of(Yarn)) == 0 {
		f.OnlyWith = "yarn.lock"
	}
	s.Files = append(s.Files, f)
}

// MavenHome returns the variable that leads Maven to an environment's HOME. Maven
// splits it at spaces, so a home that has one is left to [MavenRC].
func MavenHome(env caller.Environ) []string {
	if strings.ContainsAny(env.Get("HOME"), " \t\n") {
		return nil
	}
	return []string{"MAVEN_OPTS=" + strings.TrimSpace("-Duser.home="+env.Get("HOME")+" "+env.Get("MAVEN_OPTS"))}
}

// MavenRC returns the file that leads Maven to a home that has a space. Java takes quotes
// only in a variable that it announces on its standard error, so only Maven is given that.
func MavenRC(env caller.Environ) []File {
	if MavenHome(env) != nil {
		return nil
	}
	const script = `export JAVA_TOOL_OPTIONS="-Duser.home=\"$HOME\" ${JAVA_TOOL_OPTIONS-}"` + "\n"
	return []File{{Name: ".mavenrc", Text: script}}
}

// Proxied returns the variables that lead to an environment's HTTPS_PROXY the tools
// that ignore it: Yarn 2 and later, Maven and Gradle. The options that the
// environment has for them stay.
func Proxied(env caller.Environ) []string {
	address := env.Get("HTTPS_PROXY")
	proxy, err := url.Parse(address)
	if err != nil || proxy.Port() == "" {
		return nil
	}
	// Not JAVA_TOOL_OPTIONS, which every Java program would announce on its standard error.
	java := fmt.Sprintf("-Dhttp.proxyHost=%[1]s -Dhttp.proxyPort=%[2]s -Dhttps.proxyHost=%[1]s -Dhttps.proxyPort=%[2]s",
		proxy.Hostname(), proxy.Port())
	// Maven 3.9 and 4 each have a switch without which they ignore those.
	const maven = " -Daether.connector.http.useSystemProperties=true -Daether.transport.apache.useSystemProperties=true"
	extend := func(name, options string) string { return name + "=" + strings.TrimSpace(env.Get(name)+" "+options) }
	return []string{
		"YARN_HTTP_PROXY=" + address, "YARN_HTTPS_PROXY=" + address,
		extend("MAVEN_OPTS", java+maven), extend("GRADLE_OPTS", java),
	}
}
