package e2b

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"allot.sh/allot/internal/sandbox/records"
)

// An id is the sandbox's name. It begins with the time, so that names sort by age.
// It ends in 100 random bits, since a browser shows nothing else to open a port.
const idShape = `[0-9a-z]{29}`

var idPattern = regexp.MustCompile(`^` + idShape + `$`)

func newID(started time.Time) string { return idPrefix(started) + strings.ToLower(rand.Text()[:20]) }

func idPrefix(started time.Time) string {
	return fmt.Sprintf("%09s", strconv.FormatInt(max(started.UnixMilli(), 0), 36))
}

// trafficToken opens a sandbox's private ports, and nothing else.
func trafficToken(s records.Sandbox) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte("traffic "+s.E2B.Token)))
}

func same(given, secret string) bool {
	return subtle.ConstantTimeCompare([]byte(given), []byte(secret)) == 1
}

// isOwner reports whether a request has the sandbox's access token, or a token of its tenant.
func (a *api) isOwner(r *http.Request, s records.Sandbox) bool {
	tenant, known := a.gateway.Tenant(r.Header.Get(keyHeader))
	return known && tenant == s.Tenant || same(r.Header.Get(tokenHeader), s.E2B.Token)
}
