package certs

import (
	"crypto/sha1"
	"encoding/binary"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/berth/berth/internal/base/caller"
)

// The files of a bundle.
const (
	allFile   = "roots.pem"
	addedFile = "added.pem"
	javaFile  = "roots.jks"
)

// FileVariables name a file of roots, for one program or another.
var FileVariables = []string{
	"SSL_CERT_FILE", // OpenSSL, and so Python and Ruby; Go; Rust's native roots; uv
	"CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "PIP_CERT", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE",
	"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "HTTPLIB2_CA_CERTS", "NIX_SSL_CERT_FILE", "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE",
	"NODE_EXTRA_CA_CERTS", "DENO_CERT",
	"npm_config_cafile", // a cafile in an npmrc would replace Node's roots, the extra ones included
}

// Bundle returns the files, by name, that have a sandbox's programs trust some
// roots beside the system's.
func Bundle(system, added Roots) map[string][]byte {
	all := slices.Concat(added, system).usable()
	ours := map[string]bool{}
	for _, der := range system {
		ours[string(der)] = true
	}
	added = slices.DeleteFunc(added.usable(), func(der []byte) bool { return ours[string(der)] })
	return map[string][]byte{allFile: all.pem(), addedFile: added.pem(), javaFile: all.keyStore()}
}

// Environment returns the variables that lead to a bundle in a directory. The
// options that env has for Java stay.
func Environment(dir string, env caller.Environ) (added []string) {
	for _, name := range FileVariables {
		file := allFile
		// These two add to roots of their own, and parse the file at each start.
		if name == "NODE_EXTRA_CA_CERTS" || name == "DENO_CERT" {
			file = addedFile
		}
		added = append(added, name+"="+filepath.Join(dir, file))
	}
	store := filepath.Join(dir, javaFile)
	if strings.ContainsAny(store, " \t'") {
		store = `"` + store + `"`
	}
	java := env.Get("JAVA_TOOL_OPTIONS") + " -Djavax.net.ssl.trustStore=" + store
	return append(added, "JAVA_TOOL_OPTIONS="+strings.TrimSpace(java))
}

// keyStore writes Java's JKS format, which every version reads without a password.
func (r Roots) keyStore() []byte {
	const magic, version, trustedCertificate = 0xfeedfeed, 2, 2
	var out []byte
	number := func(n int) { out = binary.BigEndian.AppendUint32(out, uint32(n)) }
	text := func(s string) { out = append(binary.BigEndian.AppendUint16(out, uint16(len(s))), s...) }
	out = binary.BigEndian.AppendUint32(out, magic)
	number(version)
	number(len(r))
	for i, der := range r {
		number(trustedCertificate)
		text("root" + strconv.Itoa(i))
		out = binary.BigEndian.AppendUint64(out, 0) // when it was made
		text("X.509")
		number(len(der))
		out = append(out, der...)
	}
	// The format's checksum starts with the password in UTF-16, here Java's usual one, and a fixed phrase.
	sum := sha1.Sum(slices.Concat([]byte("\x00c\x00h\x00a\x00n\x00g\x00e\x00i\x00tMighty Aphrodite"), out))
	return append(out, sum[:]...)
}
