package e2b

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"allot.sh/allot/internal/sandbox/fault"
)

const (
	maxSignedText     = 4096
	searchesPerSecond = 50
)

var errSignature = fault.Unauthenticated.Errorf("the URL's signature is wrong or has expired, or its sandbox is gone")

// signature lets anyone read or write one file. A client makes it by hashing the access token between two texts.
type signature struct{ before, after, hash string }

// readSignature returns a request's signature, or nil if it has none that could be good.
func readSignature(r *http.Request) *signature {
	query := r.URL.Query()
	operation := map[string]string{http.MethodGet: "read", http.MethodHead: "read", http.MethodPost: "write"}[r.Method]
	path, user := query.Get("path"), query.Get("username")
	hash, signed := strings.CutPrefix(query.Get("signature"), "v1_")
	// With a colon in the user, the same text could be split into another path and operation.
	if r.URL.Path != "/files" || operation == "" || !signed || strings.Contains(user, ":") || len(path)+len(user) > maxSignedText {
		return nil
	}
	s := &signature{before: path + ":" + operation + ":" + user + ":", hash: hash}
	if query.Has("signature_expiration") {
		expires, err := strconv.ParseInt(query.Get("signature_expiration"), 10, 64)
		if err != nil || expires < time.Now().Unix() {
			return nil
		}
		s.after = ":" + strconv.FormatInt(expires, 10)
	}
	return s
}

func (s *signature) isBy(token string) bool {
	hash := sha256.Sum256([]byte(s.before + token + s.after))
	return same(s.hash, base64.RawStdEncoding.EncodeToString(hash[:]))
}

// searches bounds the work that strangers can cause: one search at a time, and few in line.
type searches struct {
	rate *rate.Limiter
	line chan struct{}
	turn sync.Mutex
}

func newSearches() *searches {
	return &searches{rate: rate.NewLimiter(searchesPerSecond, searchesPerSecond), line: make(chan struct{}, searchesPerSecond)}
}

// signer returns the id of the sandbox whose token made a signature.
// A client with E2B_SANDBOX_URL makes URLs that name no sandbox, so every token must be tried.
func (a *api) signer(ctx context.Context, s *signature) (id string, err error) {
	busy := fault.OverQuota.Errorf("too many signed URLs name no sandbox: try again, or use the host name %d-ID.DOMAIN", envdPort)
	if !a.searches.rate.Allow() {
		return "", busy
	}
	select {
	case a.searches.line <- struct{}{}:
		defer func() { <-a.searches.line }()
	default:
		return "", busy
	}
	a.searches.turn.Lock()
	defer a.searches.turn.Unlock()
	tokens, err := a.records.E2BTokens(ctx)
	for _, t := range tokens {
		if s.isBy(t.Token) {
			return t.Name, nil
		}
	}
	if err != nil {
		return "", err
	}
	return "", errSignature
}
