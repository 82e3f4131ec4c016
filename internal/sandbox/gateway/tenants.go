package gateway

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/textfile"
)

const (
	minToken      = 16
	maxTenantFile = 1 << 20
)

// tenants knows whose each token is. A tenant is a file in a folder, with a token on each line.
type tenants struct {
	dir string
	log *slog.Logger
	// byToken is keyed by hash, so that the time of a look-up says nothing about a token.
	byToken atomic.Pointer[map[[sha256.Size]byte]string]
	said    string
}

// load reads the folder. A bad file locks out only its own tenant.
func (t *tenants) load() error {
	entries, err := os.ReadDir(t.dir)
	if err != nil {
		return fmt.Errorf("cannot read the tenants: %w", err)
	}
	byToken := map[[sha256.Size]byte]string{}
	var problems []error
	for _, entry := range entries {
		tenant := entry.Name()
		if strings.HasPrefix(tenant, ".") { // a mounted Secret's own files, or an editor's
			continue
		}
		tokens, err := ReadTokens(filepath.Join(t.dir, tenant))
		if err := errors.Join(err, sandbox.CheckName("the tenant", tenant)); err != nil {
			problems = append(problems, err)
			continue
		}
		for _, token := range tokens {
			hash := sha256.Sum256([]byte(token))
			switch other, shared := byToken[hash]; {
			case len(token) < minToken:
				problems = append(problems, fmt.Errorf("a token of %s has fewer than %d characters", tenant, minToken))
			case shared && other != tenant:
				byToken[hash], problems = "", append(problems, fmt.Errorf("a token of %s is another tenant's too", tenant))
			default:
				byToken[hash] = tenant
			}
		}
	}
	t.byToken.Store(&byToken)
	if problem := errors.Join(problems...); problem != nil && problem.Error() != t.said {
		t.said = problem.Error()
		t.log.Warn("some tokens are ignored", "error", problem)
	}
	return nil
}

// ReadTokens returns the lines of a tenant's file that are neither blank nor comments.
func ReadTokens(path string) ([]string, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := textfile.Read(file, maxTenantFile)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	var tokens []string
	for line := range strings.Lines(string(text)) {
		token := strings.TrimSpace(line)
		if token != "" && !strings.HasPrefix(token, "#") {
			tokens = append(tokens, token)
		}
	}
	return tokens, nil
}

func (t *tenants) owner(token string) (tenant string, known bool) {
	tenant = (*t.byToken.Load())[sha256.Sum256([]byte(strings.TrimSpace(token)))]
	return tenant, tenant != ""
}

func (t *tenants) authenticate(r *http.Request) (string, error) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	tenant, known := t.owner(token)
	if !known || !strings.EqualFold(scheme, "Bearer") {
		return "", fault.Unauthenticated.Errorf("the request needs a tenant's token, as Authorization: Bearer TOKEN")
	}
	return tenant, nil
}
