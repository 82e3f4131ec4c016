package gateway

import (
	"net/url"
	"testing"
)

func TestWhereCredentialsMayGo(t *testing.T) {
	for _, c := range []struct {
		registry, to string
		want         bool
	}{
		{"index.docker.io", "https://auth.docker.io/token", true},
		{"registry.gitlab.com", "https://gitlab.com/jwt/auth", true},
		{"registry:5000", "https://registry:5001/token", true},
		{"localhost:5000", "http://localhost:5000/v2/", true},
		{"10.0.0.1:5000", "https://10.0.0.1:5000/v2/", true},
		{"10.0.0.1:5000", "http://10.0.0.1:5000/v2/", false},
		{"10.0.0.1:5000", "https://10.9.0.1/token", false},
		{"index.docker.io", "https://notdocker.io/token", false},
		{"index.docker.io", "http://auth.docker.io/token", false},
		{"ours.co.uk", "https://theirs.co.uk/token", false},
	} {
		to, err := url.Parse(c.to)
		if err != nil || (login{registry: c.registry}).mayGoTo(to) != c.want {
			t.Errorf("the credentials of %s may go to %s: want %v (%v)", c.registry, c.to, c.want, err)
		}
	}
}
