package gateway

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"golang.org/x/net/publicsuffix"

	"allot.sh/allot/internal/sandbox"
)

// login is a tenant's credential for one pull. As the pull's transport, it sees to it that the credential goes nowhere else.
type login struct {
	registry   string
	credential sandbox.Credential
}

func loginFor(registry string, credentials map[string]sandbox.Credential) login {
	for text, credential := range credentials {
		if isRegistry(text, registry) {
			return login{registry, credential}
		}
	}
	return login{registry: registry}
}

func (l login) isAnonymous() bool { return l.credential == sandbox.Credential{} }

func (l login) authenticator() authn.Authenticator {
	if l.isAnonymous() {
		return authn.Anonymous
	}
	c := l.credential
	return authn.FromConfig(authn.AuthConfig{Username: c.Username, Password: c.Password, IdentityToken: c.IdentityToken, RegistryToken: c.RegistryToken})
}

func (l login) basic() string {
	return base64.StdEncoding.EncodeToString([]byte(l.credential.Username + ":" + l.credential.Password))
}

// RoundTrip implements http.RoundTripper. A registry names the service that is to check a login, and could name any.
func (l login) RoundTrip(r *http.Request) (*http.Response, error) {
	_, sent, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	inHeader := sent != "" && (sent == l.basic() || sent == l.credential.RegistryToken)
	inBody := r.Method == http.MethodPost // all that a pull posts is a login
	if !l.isAnonymous() && (inHeader || inBody) && !l.mayGoTo(r.URL) {
		if r.Body != nil {
			r.Body.Close()
		}
		return nil, fmt.Errorf("the credentials for %s are sent only over HTTPS and within its own domain, not to %s://%s", l.registry, r.URL.Scheme, r.URL.Host)
	}
	return remote.DefaultTransport.RoundTrip(r)
}

// mayGoTo allows the registry, and hosts of its domain: auth.docker.io checks the logins of index.docker.io.
func (l login) mayGoTo(to *url.URL) bool {
	host, registry := strings.ToLower(to.Hostname()), strings.ToLower((&url.URL{Host: l.registry}).Hostname())
	address, notNumber := netip.ParseAddr(host)
	if to.Scheme != "https" {
		return to.Host == l.registry && (host == "localhost" || address.IsLoopback())
	}
	if host == registry || notNumber == nil {
		return host == registry
	}
	ours, err := publicsuffix.EffectiveTLDPlusOne(registry)
	return err == nil && (host == ours || strings.HasSuffix(host, "."+ours))
}

// redact takes the credential out of what a registry has said.
func (l login) redact(text string) string {
	if l.isAnonymous() {
		return text
	}
	for _, secret := range []string{l.basic(), l.credential.Password, l.credential.IdentityToken, l.credential.RegistryToken} {
		if secret != "" {
			text = strings.NewReplacer(secret, "REDACTED", url.QueryEscape(secret), "REDACTED").Replace(text)
		}
	}
	return text
}
