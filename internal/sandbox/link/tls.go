package link

import (
	"cmp"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// Role is the DNS name in a certificate that says what its holder is.
type Role string

// The roles.
const (
	GatewayRole Role = "gateway.sandbox.allot.sh"
	WorkerRole  Role = "worker.sandbox.allot.sh"
)

// LoadTLS reads ca.crt, tls.crt and tls.key from a folder. The result serves and
// calls only peers that the same authority has certified for a role.
func LoadTLS(dir string, peer Role) (*tls.Config, error) {
	pair, pairErr := tls.LoadX509KeyPair(filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key"))
	authority, err := os.ReadFile(filepath.Join(dir, "ca.crt"))
	if err := cmp.Or(pairErr, err); err != nil {
		return nil, fmt.Errorf("cannot read the certificates in %s: %w", dir, err)
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(authority) {
		return nil, fmt.Errorf("%s holds no certificate", filepath.Join(dir, "ca.crt"))
	}
	return &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{pair},
		RootCAs: pool, ServerName: string(peer),
		ClientCAs: pool, ClientAuth: tls.RequireAndVerifyClientCert,
		VerifyConnection: func(state tls.ConnectionState) error { return state.PeerCertificates[0].VerifyHostname(string(peer)) },
	}, nil
}

// Issue fills dir/gateway and dir/worker for LoadTLS, unless dir exists. The
// authority's key is not kept, so no third certificate can be made.
func Issue(dir string) error {
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	blank := func(name string) (*x509.Certificate, ed25519.PrivateKey) {
		seed := make([]byte, ed25519.SeedSize)
		_, _ = rand.Read(seed) // never fails
		now := time.Now()
		return &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotBefore: now.Add(-time.Hour), NotAfter: now.AddDate(10, 0, 0)}, ed25519.NewKeyFromSeed(seed)
	}
	authority, authorityKey := blank("Allot sandboxes")
	authority.IsCA, authority.BasicConstraintsValid, authority.KeyUsage = true, true, x509.KeyUsageCertSign
	authorityDER, err := x509.CreateCertificate(rand.Reader, authority, authority, authorityKey.Public(), authorityKey)
	if err != nil {
		return err
	}
	for folder, role := range map[string]Role{"gateway": GatewayRole, "worker": WorkerRole} {
		leaf, key := blank(string(role))
		leaf.DNSNames, leaf.ExtKeyUsage = []string{string(role)}, []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
		leafDER, leafErr := x509.CreateCertificate(rand.Reader, leaf, authority, key.Public(), authorityKey)
		keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
		folder = filepath.Join(dir+".new", folder)
		write := func(name, kind string, der []byte) error {
			return os.WriteFile(filepath.Join(folder, name), pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600)
		}
		err := cmp.Or(leafErr, keyErr, os.MkdirAll(folder, 0o700),
			write("ca.crt", "CERTIFICATE", authorityDER), write("tls.crt", "CERTIFICATE", leafDER), write("tls.key", "PRIVATE KEY", keyDER))
		if err != nil {
			return err
		}
	}
	return os.Rename(dir+".new", dir)
}
