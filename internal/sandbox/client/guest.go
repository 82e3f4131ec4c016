package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"time"

	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/guest"
)

const (
	// patience is how long a call that was cut off tries to carry on. It covers a restart of the service.
	patience = 5 * time.Minute
	// What a sandbox says is not trusted to be small.
	maxLine   = 8 << 20
	maxAnswer = 64 << 20
)

// Guest calls the guest of one sandbox.
type Guest struct {
	// User owns the files that calls make, and relative paths start at that user's home. If empty, it is the template's.
	User string
	// Container is the helper container that calls are about. If empty, it is the main one.
	Container string

	via    Client
	prefix string
}

// Guest returns the guest of a sandbox.
func (c Client) Guest(name string) Guest { return Guest{via: c, prefix: sandboxPath(name)} }

// NewGuest returns the guest whose own routes are at a URL. To stop a call from trying
// again, the transport fails with a fault other than Unreachable, Unavailable and Full.
func NewGuest(url string, transport http.RoundTripper) Guest {
	return Guest{via: Client{URL: url, Transport: transport}}
}

// open returns a successful response.
func (g Guest) open(ctx context.Context, method, path string, query url.Values, header http.Header, body io.Reader) (*http.Response, error) {
	if g.Container != "" {
		own := url.Values{guest.ContainerParameter: {g.Container}}
		maps.Copy(own, query)
		query = own
	}
	if len(query) > 0 {
		path += "?" + query.Encode()
	}
	response, err := g.via.Do(ctx, method, g.prefix+path, header, body)
	if refusal, ok := errors.AsType[*fault.Error](err); ok {
		return nil, refusal
	} else if err != nil {
		return nil, cutError{err}
	}
	if err := fault.Of(response); err != nil {
		response.Body.Close()
		// These come from a proxy in front of a gateway that is away.
		if status := response.StatusCode; fault.CodeOf(err) == fault.Internal && status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout {
			return nil, cutError{err}
		}
		return nil, err
	}
	return response, nil
}

// Logs copies the end of what the container's command wrote.
func (g Guest) Logs(ctx context.Context, to io.Writer) error {
	response, err := g.open(ctx, http.MethodGet, "/logs", nil, nil, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, err = io.Copy(to, response.Body)
	return err
}

// send makes a call whose answer says nothing.
func (g Guest) send(ctx context.Context, method, path string, query url.Values, body io.Reader) error {
	response, err := g.open(ctx, method, path, query, nil, body)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

func ask[T any](ctx context.Context, g Guest, method, path string, query url.Values, body io.Reader) (answer T, err error) {
	response, err := g.open(ctx, method, path, query, nil, body)
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	err = json.NewDecoder(io.LimitReader(response.Body, maxAnswer)).Decode(&answer)
	return answer, err
}

func encode[T any](message T) io.Reader {
	text, _ := json.Marshal(message) // the guest's messages always encode
	return bytes.NewReader(text)
}

// cutError is the failure of a connection, and not an answer.
type cutError struct{ error }

func (e cutError) Unwrap() error { return e.error }

// passing reports whether a failure may go away by itself.
func passing(err error) bool {
	_, cut := errors.AsType[cutError](err)
	code := fault.CodeOf(err)
	return cut || code == fault.Unreachable || code == fault.Unavailable || code == fault.Full
}

// mayHaveArrived reports whether a request that failed could have been carried out all the same.
func mayHaveArrived(err error) bool {
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		return failed.Op == "read" || failed.Op == "write"
	}
	return fault.CodeOf(err) == fault.Unreachable || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

// persist makes a call again and again while it fails for a passing cause. The call
// says whether it got through before it failed, which renews the patience.
func persist(ctx context.Context, call func() (gotThrough bool, err error)) error {
	const shortest, longest = 50 * time.Millisecond, 2 * time.Second
	var deadline time.Time
	for pause := shortest; ; pause = min(2*pause, longest) {
		gotThrough, err := call()
		if gotThrough || deadline.IsZero() {
			pause, deadline = shortest, time.Now().Add(patience)
		}
		if !passing(err) || time.Now().After(deadline) {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}
