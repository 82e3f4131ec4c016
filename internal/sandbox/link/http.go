package link

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"net/textproto"
	"strings"
	"sync"
	"time"

	"allot.sh/allot/internal/sandbox/fault"
)

// Client calls gateways or workers.
type Client struct{ *http.Transport }

// NewClient returns a client with a configuration from LoadTLS.
func NewClient(config *tls.Config) Client {
	return Client{&http.Transport{
		TLSClientConfig: config, DialContext: (&net.Dialer{Timeout: 3 * time.Second}).DialContext, TLSHandshakeTimeout: 10 * time.Second,
		MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Minute, DisableCompression: true,
		ExpectContinueTimeout: time.Hour, // a body that was sent could not be offered to another worker
	}}
}

// Post sends a body and returns that of a successful answer. A peer that cannot be reached is Unavailable.
func (c Client) Post(ctx context.Context, address, path string, header http.Header, body io.Reader) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+address+path, body)
	if err != nil {
		return nil, err
	}
	maps.Copy(request.Header, header)
	response, err := c.RoundTrip(request)
	if err != nil {
		return nil, fault.Unavailable.Errorf("cannot reach %s: %v", address, err)
	}
	if err := fault.Of(response); err != nil {
		response.Body.Close()
		return nil, err
	}
	return response.Body, nil
}

// Begin sends a message. The function that it returns waits for the rest of the answer, and must be called.
func (c Client) Begin(ctx context.Context, address, path string, message any) (finish func(answer any) error, err error) {
	text, err := json.Marshal(message)
	if err != nil {
		return nil, err
	}
	body, err := c.Post(ctx, address, path, nil, bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	return func(answer any) error { return Decode(body, answer) }, nil
}

// Call sends a message and decodes the answer, unless that is nil.
func (c Client) Call(ctx context.Context, address, path string, message, answer any) error {
	finish, err := c.Begin(ctx, address, path, message)
	if err != nil {
		return err
	}
	return finish(answer)
}

// Decode reads an answer to its end, which frees its connection, and closes it.
func Decode(body io.ReadCloser, answer any) error {
	defer body.Close()
	text, err := io.ReadAll(body)
	if err != nil {
		return fault.Unavailable.Errorf("the answer was cut short: %v", err)
	}
	if answer == nil {
		return nil
	}
	return json.Unmarshal(text, answer)
}

// Handle serves the other end of Call. Unknown fields are ignored, so that peers can be upgraded one by one.
func Handle[In, Out any](serve func(context.Context, In) (Out, error)) fault.Handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		var in In
		if err := Decode(r.Body, &in); err != nil {
			return err
		}
		out, err := serve(r.Context(), in)
		if err == nil {
			fault.WriteJSON(w, http.StatusOK, out)
		}
		return err
	}
}

// Serve serves HTTP in the background, over TLS unless config is nil. The function
// that it returns gives requests under way a moment to end.
func Serve(listener net.Listener, config *tls.Config, handler http.Handler, log *slog.Logger) (stop func()) {
	if config != nil {
		listener = tls.NewListener(listener, config)
	}
	ctx, cancel := context.WithCancel(context.Background())
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug), BaseContext: func(net.Listener) context.Context { return ctx },
	}
	go func() { _ = server.Serve(listener) }() // ends only by stop
	return func() {
		defer cancel()
		grace, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		if server.Shutdown(grace) != nil {
			_ = server.Close()
		}
	}
}

// Forward passes a request on and streams the answer back, WebSockets included.
// It returns an error only if it has written nothing.
func Forward(w http.ResponseWriter, r *http.Request, via http.RoundTripper, rewrite func(*httputil.ProxyRequest), check func(*http.Response) error) (err error) {
	accept := func(response *http.Response) error {
		err := check(response)
		if err == nil {
			_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/2 always is
		}
		return err
	}
	proxy := httputil.ReverseProxy{
		Transport: withoutContinue{via}, Rewrite: rewrite, ModifyResponse: accept, BufferPool: buffers{}, ErrorLog: slog.NewLogLogger(slog.DiscardHandler, 0),
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, cause error) { err = cause },
	}
	proxy.ServeHTTP(w, r)
	return err
}

// withoutContinue keeps a proxy from relaying the next hop's 100 Continue, which breaks callers that did not ask for one.
// Those that did get it from their own server, as soon as the body is wanted.
type withoutContinue struct{ http.RoundTripper }

func (t withoutContinue) RoundTrip(r *http.Request) (*http.Response, error) {
	trace := httptrace.ContextClientTrace(r.Context()) // the proxy's own, made for this request
	relay := trace.Got1xxResponse
	trace.Got1xxResponse = func(status int, header textproto.MIMEHeader) error {
		if status == http.StatusContinue {
			return nil
		}
		return relay(status, header)
	}
	return t.RoundTripper.RoundTrip(r)
}

// Strip removes the headers that only the service may set.
func Strip(header http.Header) {
	for name := range header {
		if strings.HasPrefix(name, "Allot-") {
			delete(header, name)
		}
	}
}

type buffer [32 << 10]byte

var bufferPool = sync.Pool{New: func() any { return new(buffer) }}

type buffers struct{}

func (buffers) Get() []byte  { return bufferPool.Get().(*buffer)[:] }
func (buffers) Put(b []byte) { bufferPool.Put((*buffer)(b)) }
