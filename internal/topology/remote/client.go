package remote

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"allot.sh/allot/internal/topology"
)

const (
	attempts       = 6
	maxRetryAfter  = 5 * time.Minute
	requestTimeout = 2 * time.Minute
	maxReply       = 256 << 20
	maxPages       = 10_000
)

// firstDelay doubles after each failed attempt. Tests shorten it.
var firstDelay = 500 * time.Millisecond

type client struct{ http *http.Client }

// request is one call. Sign runs for each attempt, since signatures carry the time.
type request struct {
	method, url       string
	contentType, body string
	sign              func(*http.Request) error
}

func (o Options) client() (client, error) {
	if o.Endpoint != "" {
		if err := checkEndpoint(o.Endpoint); err != nil {
			return client{}, err
		}
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, IdleConnTimeout: 10 * time.Second, MaxIdleConnsPerHost: parallelGets}
	if o.CAFile != "" {
		pem, err := os.ReadFile(o.CAFile)
		if err != nil {
			return client{}, err
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(pem) {
			return client{}, fmt.Errorf("%s holds no certificate in PEM form", o.CAFile)
		}
	}
	// None of these APIs redirects, and a password must not follow one.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return client{&http.Client{Transport: transport, Timeout: requestTimeout, CheckRedirect: stay}}, nil
}

// passingError is a failure that a later attempt may not meet.
type passingError struct {
	error
	retryAfter time.Duration
}

// call makes a request, and decodes the reply with json.Unmarshal or xml.Unmarshal.
func (c client) call(ctx context.Context, r request, decode func([]byte, any) error, into any) (http.Header, error) {
	for attempt := 1; ; attempt++ {
		header, body, err := c.try(ctx, r)
		if err == nil {
			if err := decode(body, into); err != nil {
				return nil, fmt.Errorf("cannot read the reply: %w", err)
			}
			return header, nil
		}
		passing, again := errors.AsType[passingError](err)
		if !again {
			return nil, err
		}
		if attempt == attempts {
			return nil, fmt.Errorf("after %d attempts: %w", attempts, err)
		}
		delay := firstDelay << (attempt - 1)
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(max(delay+rand.N(delay/2), min(passing.retryAfter, maxRetryAfter))):
		}
	}
}

func (c client) try(ctx context.Context, r request) (http.Header, []byte, error) {
	call, err := http.NewRequestWithContext(ctx, r.method, r.url, strings.NewReader(r.body))
	if err != nil {
		return nil, nil, err
	}
	call.Header.Set("User-Agent", "allot")
	if r.body != "" {
		call.Header.Set("Content-Type", r.contentType)
	}
	if r.sign != nil {
		if err := r.sign(call); err != nil {
			return nil, nil, err
		}
	}
	reply, err := c.http.Do(call)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return nil, nil, fmt.Errorf("%w; --ca-file names a certificate to trust", err)
	}
	if err != nil {
		return nil, nil, passingError{error: err}
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(io.LimitReader(reply.Body, maxReply+1))
	switch {
	case err != nil:
		return nil, nil, passingError{error: fmt.Errorf("the reply broke off: %w", err)}
	case len(body) > maxReply:
		return nil, nil, fmt.Errorf("the reply is larger than the limit of %d MiB", maxReply>>20)
	case reply.StatusCode != http.StatusOK:
		return nil, nil, refusal(reply, body)
	}
	return reply.Header, body, nil
}

func refusal(reply *http.Response, body []byte) error {
	err := fmt.Errorf("status %d: %.300s", reply.StatusCode, topology.Printable(complaint(body)))
	switch reply.StatusCode {
	case http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusInternalServerError,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
	default:
		// Google throttles with a 403, and EC2 may with a 400.
		lower := bytes.ToLower(body)
		if !bytes.Contains(lower, []byte("ratelimitexceeded")) && !bytes.Contains(lower, []byte("requestlimitexceeded")) {
			return err
		}
	}
	after := reply.Header.Get("Retry-After")
	if when, bad := http.ParseTime(after); bad == nil {
		return passingError{err, time.Until(when)}
	}
	seconds, _ := strconv.ParseInt(after, 10, 32)
	return passingError{err, time.Duration(seconds) * time.Second}
}

// complaint finds the message in an error of any of the services.
func complaint(body []byte) string {
	var e struct {
		Code    string `xml:"Errors>Error>Code" json:"code"`
		Message string `xml:"Errors>Error>Message" json:"message"`
		Google  struct {
			Message string `json:"message"`
		} `xml:"-" json:"error"`
	}
	if json.Unmarshal(body, &e) != nil {
		_ = xml.Unmarshal(body, &e) // if it is neither, the text itself is shown
	}
	if text := strings.TrimSpace(e.Code + " " + e.Message + e.Google.Message); text != "" {
		return text
	}
	return string(bytes.TrimSpace(body))
}

// eachPage calls fetch with "" and then with each token that it returns.
func eachPage(place string, fetch func(token string) (next string, err error)) error {
	seen := map[string]bool{}
	for page, token := 1, ""; ; page++ {
		next, err := fetch(token)
		switch {
		case err != nil:
		case next == "":
			return nil
		case seen[next]:
			err = errors.New("it leads back to an earlier page")
		case page == maxPages:
			err = fmt.Errorf("there are more than the limit of %d pages", maxPages)
		}
		if err != nil {
			return fmt.Errorf("%s, page %d: %w", place, page, err)
		}
		seen[next], token = true, next
	}
}

func bearer(token string) func(*http.Request) error {
	return func(r *http.Request) error {
		r.Header.Set("Authorization", "Bearer "+token)
		return nil
	}
}
