package localcluster

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

const (
	caFile         = "ca.crt"
	serverCertFile = "server.crt"
	serverKeyFile  = "server.key"
	adminCertFile  = "admin.crt"
	adminKeyFile   = "admin.key"
	tokenKeyFile   = "token.key"
)

// writeCredentials makes a certificate authority for one cluster, and with it
// the servers' certificate and an administrator's kubeconfig.
func writeCredentials(dir *workDir, serverURL string) (*rest.Config, error) {
	ca, err := newAuthority()
	if err != nil {
		return nil, err
	}
	serverCert, serverKey, serverErr := ca.issue(pkix.Name{CommonName: "server"}, x509.ExtKeyUsageServerAuth)
	adminCert, adminKey, adminErr := ca.issue(
		pkix.Name{CommonName: "admin", Organization: []string{"system:masters"}}, x509.ExtKeyUsageClientAuth)
	tokenKey, tokenErr := keyutil.MakeEllipticPrivateKeyPEM()
	if err := errors.Join(serverErr, adminErr, tokenErr); err != nil {
		return nil, err
	}
	caCert := encodeCertificate(ca.cert.Raw)
	for name, content := range map[string][]byte{
		caFile: caCert, tokenKeyFile: tokenKey,
		serverCertFile: serverCert, serverKeyFile: serverKey,
		adminCertFile: adminCert, adminKeyFile: adminKey,
	} {
		if err := os.WriteFile(dir.file(name), content, 0o600); err != nil {
			return nil, err
		}
	}

	const name = "allot-local"
	kubeconfig := clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: serverURL, CertificateAuthorityData: caCert}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {ClientCertificateData: adminCert, ClientKeyData: adminKey}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}
	if err := clientcmd.WriteToFile(kubeconfig, dir.file(kubeconfigFile)); err != nil {
		return nil, err
	}
	return &rest.Config{
		Host:            serverURL,
		QPS:             -1,
		TLSClientConfig: rest.TLSClientConfig{CAData: caCert, CertData: adminCert, KeyData: adminKey},
	}, nil
}

type authority struct {
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

func newAuthority() (authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return authority{}, err
	}
	root, err := cert.NewSelfSignedCACert(cert.Config{CommonName: "allot-local", NotBefore: time.Now().Add(-time.Hour)}, key)
	return authority{cert: root, key: key}, err
}

// issue returns a certificate for loopback and its key, both as PEM.
func (a authority) issue(subject pkix.Name, usage x509.ExtKeyUsage) (certPEM, keyPEM []byte, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject:     subject,
		NotBefore:   a.cert.NotBefore,
		NotAfter:    a.cert.NotAfter,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{usage},
		IPAddresses: []net.IP{net.ParseIP(loopback)},
	}, a.cert, key.Public(), a.key)
	if err != nil {
		return nil, nil, err
	}
	keyPEM, err = keyutil.MarshalPrivateKeyToPEM(key)
	return encodeCertificate(der), keyPEM, err
}

func encodeCertificate(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: der})
}
