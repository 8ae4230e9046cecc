package certs

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"strings"
	"testing"
)

func TestABundleHasOnlyWellFormedCertificatesAndEachOnce(t *testing.T) {
	authority, err := NewAuthority()
	if err != nil {
		t.Fatal(err)
	}
	root := Roots{authority.Root.Raw}
	block := func(kind string) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: []byte("x")}))
	}
	text := "\ufeff" + string(root.pem()) + block("PRIVATE KEY") + block("CERTIFICATE") + string(root.pem())
	files := Bundle(nil, append(Parse([]byte(strings.ReplaceAll(text, "\n", " \r\n"))), Parse(root[0])...))
	if !bytes.Equal(files[allFile], root.pem()) || !bytes.Equal(files[addedFile], root.pem()) {
		t.Fatalf("the bundle is\n%s", files[allFile])
	}
	for _, host := range []string{"api.example.com", "::1"} {
		leaf, err := authority.Issue(host)
		if err != nil {
			t.Fatal(err)
		}
		_, err = leaf.Leaf.Verify(x509.VerifyOptions{DNSName: host, Roots: Parse(files[allFile]).Pool()})
		if err != nil || len(leaf.Leaf.AuthorityKeyId) == 0 {
			t.Errorf("%s: %v, authority key %x", host, err, leaf.Leaf.AuthorityKeyId)
		}
	}
}
