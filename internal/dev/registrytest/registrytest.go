// Package registrytest is a package registry for tests. It speaks enough of the
// protocols of npm, pip, Go, Cargo, Maven and Bundler to serve two packages, "one" and
// "two", at version 1.0.0. Each holds nothing but its name.
package registrytest

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
)

// Token is what the registry beneath /private demands.
const Token = "registrytest-token"

type files = map[string]string

// registry maps a path to its content.
type registry struct {
	files
	// own and other are two addresses of the same server.
	own, other string
}

// New serves /npm, /pypi, /go, /cargo, /maven and /gems at the address own. Cargo's crates,
// and the wheels of /split-pypi, are fetched from the address other, as from a file host.
// What /maven lacks comes from the directory mavenPlugins. Beneath /private, all of it
// needs [Token], as a token or a password. It pretends to take whatever is published.
func New(own, other, mavenPlugins string) http.Handler {
	r := registry{files{}, own, other}
	r.files["/cargo/config.json"] = fmt.Sprintf(`{"dl": "%s/crates"}`, other)
	r.files["/private/cargo/config.json"] = fmt.Sprintf(`{"dl": "%s/private/crates", "auth-required": true}`, own)
	r.files["/gems/versions"] = "created_at: 2020-01-01T00:00:00Z\n---\n"
	for _, name := range []string{"one", "two"} {
		for _, publish := range []func(string){r.npm, r.wheel, r.module, r.crate, r.jar, r.gem} {
			publish(name)
		}
	}
	plugins := http.StripPrefix("/maven", http.FileServer(http.Dir(mavenPlugins)))
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		content, found := r.files[req.URL.Path]
		public := strings.TrimPrefix(req.URL.Path, "/private")
		if !found {
			content, found = r.files[public]
		}
		switch {
		case strings.HasPrefix(req.URL.Path, "/private/") && !loggedIn(req):
			w.Header().Set("WWW-Authenticate", `Basic realm="registry"`)
			http.Error(w, "log in", http.StatusUnauthorized)
		case req.Method == http.MethodPut:
			w.WriteHeader(http.StatusCreated)
		case found:
			w.Header().Set("ETag", fmt.Sprintf(`"%x"`, md5.Sum([]byte(content)))) // Bundler checks it
			if strings.HasPrefix(content, `{"`) {
				w.Header().Set("Content-Type", "application/json")
			}
			http.ServeContent(w, req, "", time.Time{}, strings.NewReader(content))
		default:
			req.URL.Path = public
			plugins.ServeHTTP(w, req)
		}
	})
}

func loggedIn(req *http.Request) bool {
	_, password, _ := req.BasicAuth()
	return password == Token || strings.TrimPrefix(req.Header.Get("Authorization"), "Bearer ") == Token
}

func (r registry) npm(name string) {
	tarball := gzipped(tarred(files{
		"package/package.json": fmt.Sprintf(`{"name": %q, "version": "1.0.0"}`, name),
		"package/index.js":     fmt.Sprintf("module.exports = %q", name),
	}))
	sum := sha512.Sum512([]byte(tarball))
	for _, at := range []string{"/npm/", "/private/npm/"} {
		path := at + name + "/-/" + name + "-1.0.0.tgz"
		r.files[path] = tarball
		r.files[at+name] = fmt.Sprintf(`{"name": %[1]q, "dist-tags": {"latest": "1.0.0"},
			"time": {"1.0.0": "2020-01-01T00:00:00Z"}, "versions": {"1.0.0": {"name": %[1]q, "version": "1.0.0",
			"dist": {"tarball": %q, "integrity": "sha512-%s", "shasum": "%x"}}}}`,
			name, r.own+path, base64.StdEncoding.EncodeToString(sum[:]), sha1.Sum([]byte(tarball)))
	}
}

func (r registry) wheel(name string) {
	info, file := name+"-1.0.0.dist-info/", name+"-1.0.0-py3-none-any.whl"
	content := files{
		name + ".py":      fmt.Sprintf("name = %q\n", name),
		info + "METADATA": "Metadata-Version: 2.1\nName: " + name + "\nVersion: 1.0.0\n",
		info + "WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
	}
	record := info + "RECORD,,\n"
	for _, path := range slices.Sorted(maps.Keys(content)) {
		sum := sha256.Sum256([]byte(content[path]))
		record += fmt.Sprintf("%s,sha256=%s,%d\n",
			path, base64.RawURLEncoding.EncodeToString(sum[:]), len(content[path]))
	}
	content[info+"RECORD"] = record
	wheel := zipped(content)
	r.files["/wheels/"+file] = wheel
	for at, host := range map[string]string{
		"/pypi/": r.own, "/split-pypi/": r.other, "/private/pypi/": r.own + "/private",
	} {
		r.files[at+name+"/"] = fmt.Sprintf(`<!DOCTYPE html><a href="%s/wheels/%s#sha256=%x">%[2]s</a>`,
			host, file, sha256.Sum256([]byte(wheel)))
	}
}

func (r registry) module(name string) {
	module := "example.com/" + name
	at, manifest := "/go/"+module+"/@v/", "module "+module+"\n"
	r.files[at+"list"], r.files[at+"v1.0.0.mod"] = "v1.0.0\n", manifest
	r.files[at+"v1.0.0.info"] = `{"Version": "v1.0.0"}`
	r.files[at+"v1.0.0.zip"] = zipped(files{
		module + "@v1.0.0/go.mod": manifest,
		module + "@v1.0.0/a.go":   fmt.Sprintf("package %s\n\nconst Name = %[1]q\n", name),
	})
}

func (r registry) crate(name string) {
	crate := gzipped(tarred(files{
		name + "-1.0.0/Cargo.toml": fmt.Sprintf("[package]\nname = %q\nversion = \"1.0.0\"\nedition = \"2021\"\n",
			name),
		name + "-1.0.0/src/lib.rs": fmt.Sprintf("pub const NAME: &str = %q;\n", name),
	}))
	r.files["/crates/"+name+"/1.0.0/download"] = crate
	r.files["/cargo/3/"+name[:1]+"/"+name] = fmt.Sprintf(
		`{"name": %q, "vers": "1.0.0", "deps": [], "cksum": "%x", "features": {}, "yanked": false}`,
		name, sha256.Sum256([]byte(crate)))
}

func (r registry) jar(name string) {
	at := "/maven/example/" + name + "/1.0.0/" + name + "-1.0.0"
	r.files[at+".jar"] = zipped(files{name + ".txt": name})
	r.files[at+".pom"] = "<project><modelVersion>4.0.0</modelVersion><groupId>example</groupId>" +
		"<artifactId>" + name + "</artifactId><version>1.0.0</version></project>"
}

func (r registry) gem(name string) {
	gem := tarred(files{
		"data.tar.gz": gzipped(tarred(files{"lib/" + name + ".rb": fmt.Sprintf("NAME = %q\n", name)})),
		"metadata.gz": gzipped(fmt.Sprintf(`--- !ruby/object:Gem::Specification
name: %s
version: !ruby/object:Gem::Version
  version: 1.0.0
platform: ruby
authors: [berth]
summary: A package for tests
date: 2020-01-01 00:00:00.000000000 Z
dependencies: []
files: [lib/%[1]s.rb]
require_paths: [lib]
rubygems_version: 3.0.0
specification_version: 4
`, name)),
	})
	info := fmt.Sprintf("---\n1.0.0 |checksum:%x\n", sha256.Sum256([]byte(gem)))
	r.files["/gems/gems/"+name+"-1.0.0.gem"], r.files["/gems/info/"+name] = gem, info
	r.files["/gems/versions"] += fmt.Sprintf("%s 1.0.0 %x\n", name, md5.Sum([]byte(info)))
}

// These three write to memory, which cannot fail.

func tarred(content files) string {
	var out bytes.Buffer
	archive := tar.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(content)) {
		_ = archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content[name]))})
		_, _ = io.WriteString(archive, content[name])
	}
	_ = archive.Close()
	return out.String()
}

func zipped(content files) string {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(content)) {
		file, _ := archive.Create(name)
		_, _ = io.WriteString(file, content[name])
	}
	_ = archive.Close()
	return out.String()
}

func gzipped(text string) string {
	var out bytes.Buffer
	stream := gzip.NewWriter(&out)
	_, _ = io.WriteString(stream, text)
	_ = stream.Close()
	return out.String()
}
