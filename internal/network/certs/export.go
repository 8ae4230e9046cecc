package certs

import (
	"crypto/tls"
	"crypto/x509"
)

// Exported is an authority with its private key, for the next owner of a sandbox whose
// processes trust it.
type Exported struct{ Root, Key []byte }

// Export is the inverse of [Exported.Authority].
func (a *Authority) Export() (Exported, error) {
	key, err := x509.MarshalECPrivateKey(a.key)
	return Exported{Root: a.Root.Raw, Key: key}, err
}

// Authority signs as the one that was exported.
func (e Exported) Authority() (*Authority, error) {
	root, err := x509.ParseCertificate(e.Root)
	if err != nil {
		return nil, err
	}
	key, err := x509.ParseECPrivateKey(e.Key)
	if err != nil {
		return nil, err
	}
	return &Authority{Root: root, key: key, issued: map[string]*tls.Certificate{}}, nil
}
