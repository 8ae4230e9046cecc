// Package certs is the authority with which the proxy ends TLS, and the files and
// variables that make a sandbox's programs trust it.
package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"sync"
	"time"
)

const (
	day = 24 * time.Hour
	// maxIssued bounds the certificates that are remembered: a wildcard has endless names.
	maxIssued = 256
)

// Authority belongs to one running sandbox. Its key is in memory only.
type Authority struct {
	// Root is its certificate.
	Root *x509.Certificate

	key    *ecdsa.PrivateKey
	mu     sync.Mutex
	issued map[string]*tls.Certificate
}

// NewAuthority makes one with a new key.
func NewAuthority() (*Authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	// Go adds the key identifiers, which Python 3.13 demands together with the key usage.
	root := &x509.Certificate{
		Subject:   pkix.Name{Organization: []string{"berth"}, CommonName: "berth proxy " + rand.Text()[:8]},
		NotBefore: time.Now().Add(-day), NotAfter: time.Now().Add(3650 * day),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
	}
	der, err := x509.CreateCertificate(rand.Reader, root, root, key.Public(), key)
	if err != nil {
		return nil, err
	}
	root, err = x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	return &Authority{Root: root, key: key, issued: map[string]*tls.Certificate{}}, nil
}

// Issue returns a server's certificate for one name or address.
func (a *Authority) Issue(host string) (*tls.Certificate, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if known := a.issued[host]; known != nil && time.Until(known.Leaf.NotAfter) > day {
		return known, nil
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	leaf := &x509.Certificate{
		Subject:   pkix.Name{Organization: []string{"berth"}},
		NotBefore: time.Now().Add(-day), NotAfter: time.Now().Add(30 * day), BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if address := net.ParseIP(host); address != nil {
		leaf.IPAddresses = []net.IP{address}
	} else {
		leaf.DNSNames = []string{host}
	}
	if len(leaf.IPAddresses) > 0 && leaf.IPAddresses[0].IsLoopback() {
		leaf.DNSNames = []string{"localhost"} // behind a proxy, npm checks an address's certificate for that name
	}
	der, err := x509.CreateCertificate(rand.Reader, leaf, a.Root, key.Public(), a.key)
	if err != nil {
		return nil, err
	}
	leaf, err = x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	if len(a.issued) == maxIssued {
		clear(a.issued)
	}
	a.issued[host] = &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
	return a.issued[host], nil
}
