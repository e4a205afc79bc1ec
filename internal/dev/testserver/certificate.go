package testserver

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"time"
)

// Certificate is a self-signed certificate for the name localhost and for no IP
// address. It serves as the authority, and for both servers and clients.
type Certificate struct {
	File, KeyFile string
	// Client trusts the certificate and presents it.
	Client *tls.Config
}

// NewCertificate makes a certificate, in files that servers can read.
func NewCertificate(tb TB) *Certificate {
	tb.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(tb, err)
	template := &x509.Certificate{
		DNSNames: []string{"localhost"}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		IsCA: true, BasicConstraintsValid: true,
	}
	template.Subject.CommonName = "localhost"
	signed, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(tb, err)
	encodedKey, err := x509.MarshalPKCS8PrivateKey(key)
	must(tb, err)

	dir := serverDir(tb)
	c := &Certificate{
		File:    writeFile(tb, dir, "cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}))),
		KeyFile: writeFile(tb, dir, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encodedKey}))),
	}
	pair, err := tls.LoadX509KeyPair(c.File, c.KeyFile)
	must(tb, err)
	c.Client = &tls.Config{ServerName: "localhost", RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{pair}}
	c.Client.RootCAs.AddCert(pair.Leaf)
	return c
}
