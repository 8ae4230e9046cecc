package certs

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"io"
	"os"
	"slices"

	"github.com/berth/berth/fault"
)

// MaxFile is the size up to which a file of certificates is read.
const MaxFile = 8 << 20

// SystemFiles are where systems keep their roots. The first that exists has them all.
var SystemFiles = []string{
	"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
	"/etc/pki/tls/certs/ca-bundle.crt", "/var/lib/ca-certificates/ca-bundle.pem", "/etc/ssl/cert.pem",
}

// Roots are certificates in DER.
type Roots [][]byte

// Parse returns the certificates of a PEM or DER file, and nothing else that it holds,
// such as a key.
func Parse(data []byte) (roots Roots) {
	if _, err := x509.ParseCertificate(data); err == nil {
		return Roots{data}
	}
	var text []byte
	for line := range bytes.Lines(bytes.ReplaceAll(data, []byte("\ufeff"), nil)) {
		text = append(append(text, bytes.TrimSpace(line)...), '\n')
	}
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			roots = append(roots, block.Bytes)
		}
	}
	return roots
}

// ReadFile returns the certificates of a file of the host, which must have one.
func ReadFile(path string) (Roots, error) {
	if info, err := os.Stat(path); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, fault.New(fault.Invalid, "%s is not a file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, MaxFile))
	if err != nil {
		return nil, err
	}
	roots := Parse(data)
	if len(roots) == 0 {
		return nil, fault.New(fault.Invalid, "%s holds no certificate in PEM or DER", path)
	}
	return roots, nil
}

// System returns the host's roots, as far as a file has them.
func System() Roots {
	for _, path := range SystemFiles {
		if roots, err := ReadFile(path); err == nil {
			return roots
		}
	}
	return nil
}

// Pool returns the host's roots and these.
func (r Roots) Pool() *x509.CertPool {
	pool, err := x509.SystemCertPool()
	if err != nil {
		pool = x509.NewCertPool()
	}
	pool.AppendCertsFromPEM(r.pem())
	return pool
}

// usable leaves out repeats, and what is malformed: one such makes OpenSSL and Java drop all.
func (r Roots) usable() Roots {
	seen := map[string]bool{}
	return slices.DeleteFunc(slices.Clone(r), func(der []byte) bool {
		if seen[string(der)] {
			return true
		}
		seen[string(der)] = true
		_, err := x509.ParseCertificate(der)
		return err != nil
	})
}

func (r Roots) pem() (text []byte) {
	for _, der := range r {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	return text
}
