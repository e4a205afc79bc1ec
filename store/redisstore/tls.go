package redisstore

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
)

// defaultDialTimeout is go-redis's.
const defaultDialTimeout = 5 * time.Second

// tlsFiles holds the contents of the PEM files that a URL names.
type tlsFiles struct {
	roots        *x509.CertPool
	certificates []tls.Certificate
}

func (f *tlsFiles) read(ca, cert, key string) error {
	if ca != "" {
		text, err := os.ReadFile(ca)
		if err != nil {
			return fmt.Errorf("tls_ca_file: %w", err)
		}
		f.roots = x509.NewCertPool()
		if !f.roots.AppendCertsFromPEM(text) {
			return fmt.Errorf("tls_ca_file: %s holds no PEM certificate", ca)
		}
	}
	if (cert == "") != (key == "") {
		return errors.New("tls_cert_file and tls_key_file go together")
	}
	if cert != "" {
		certificate, err := tls.LoadX509KeyPair(cert, key)
		if err != nil {
			return fmt.Errorf("tls_cert_file and tls_key_file: %w", err)
		}
		f.certificates = []tls.Certificate{certificate}
	}
	return nil
}

// dialer returns the way to dial with TLS. Without a config it returns nil,
// which leaves dialing to go-redis.
func (f *tlsFiles) dialer(config *tls.Config, timeout time.Duration, protocol int) func(context.Context, string, string) (net.Conn, error) {
	if config == nil {
		return nil
	}
	config.RootCAs, config.Certificates = f.roots, f.certificates
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		forNode := config.Clone()
		forNode.ServerName = certifiedName(config.ServerName, addr)
		dial := redis.NewDialer(&redis.Options{TLSConfig: forNode, DialTimeout: cmp.Or(timeout, defaultDialTimeout)})
		conn, err := dial(ctx, network, addr)
		// With RESP3, go-redis would take a record of TLS's own for a push, and wait for the rest.
		if err != nil || protocol != 2 {
			return conn, err
		}
		return peekableConn{conn.(*tls.Conn)}, nil
	}
}

// certifiedName returns the name that the certificate of the node at addr must
// have. Clusters and Sentinels usually announce nodes by IP address, which few
// certificates list, so the name in the URL stands for those.
func certifiedName(urlHost, addr string) string {
	host, _, _ := net.SplitHostPort(addr)
	if net.ParseIP(host) != nil && net.ParseIP(urlHost) == nil {
		return cmp.Or(urlHost, host)
	}
	return host
}

// peekableConn shows go-redis the socket under TLS. It then drops an idle
// connection that Redis has closed, as it does without TLS, rather than send a
// write into it and leave the outcome unknown.
type peekableConn struct{ *tls.Conn }

func (c peekableConn) SyscallConn() (syscall.RawConn, error) {
	return c.NetConn().(*net.TCPConn).SyscallConn()
}
