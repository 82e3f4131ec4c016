package egress

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/net/netutil"
)

const (
	maxConnections = 256
	// maxSilence ends a connection that carries nothing, since an open one keeps its sandbox awake.
	maxSilence = 10 * time.Minute
)

// Proxy serves one sandbox.
type Proxy struct {
	policy Policy
	active atomic.Int64
	// Close ends the proxy and every connection through it.
	Close func()
}

// Serve answers CONNECT and plain HTTP proxy requests in the background.
func Serve(listener net.Listener, policy Policy) *Proxy {
	p := &Proxy{policy: policy}
	ctx, cancel := context.WithCancel(context.Background())
	quiet := slog.NewLogLogger(slog.DiscardHandler, 0)
	relay := &httputil.ReverseProxy{
		Rewrite: func(*httputil.ProxyRequest) {}, ErrorHandler: refuse, ErrorLog: quiet,
		Transport: &http.Transport{DialContext: p.dial, DisableKeepAlives: true, DisableCompression: true},
	}
	server := &http.Server{
		ReadHeaderTimeout: 30 * time.Second, IdleTimeout: time.Minute, MaxHeaderBytes: 64 << 10, ErrorLog: quiet,
		BaseContext: func(net.Listener) context.Context { return ctx },
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			p.active.Add(1)
			defer p.active.Add(-1)
			if r.Method == http.MethodConnect {
				p.tunnel(ctx, w, r)
			} else {
				relay.ServeHTTP(w, r)
			}
		}),
	}
	go func() { _ = server.Serve(netutil.LimitListener(listener, maxConnections)) }() // ends only by Close
	p.Close = func() { cancel(); _ = server.Close() }
	return p
}

// Busy reports whether the sandbox has a connection to the outside.
func (p *Proxy) Busy() bool { return p.active.Load() > 0 }

func refuse(w http.ResponseWriter, r *http.Request, err error) {
	status := http.StatusBadGateway
	for _, refusal := range []error{errTemplate, errOperator} {
		if errors.Is(err, refusal) {
			status, err = http.StatusForbidden, refusal
		}
	}
	http.Error(w, fmt.Sprintf("cannot connect to %s: %v", r.Host, err), status)
}

func (p *Proxy) dial(ctx context.Context, _, target string) (net.Conn, error) {
	host, portText, err := net.SplitHostPort(target)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if err != nil || portErr != nil {
		return nil, errTemplate
	}
	if _, notAddress := netip.ParseAddr(host); notAddress != nil {
		if err := p.policy.checkLookup(host, uint16(port)); err != nil {
			return nil, err
		}
	}
	dialer := net.Dialer{Timeout: 30 * time.Second, Control: func(_, resolved string, _ syscall.RawConn) error {
		to, err := netip.ParseAddrPort(resolved)
		if err != nil {
			return errTemplate
		}
		address := plain(to.Addr())
		return p.policy.checkDial(destination{host: host, address: address, port: to.Port(), own: isOwn(address)})
	}}
	conn, err := dialer.DialContext(ctx, "tcp", target)
	if err != nil {
		return nil, err
	}
	return &watched{conn}, nil
}

func (p *Proxy) tunnel(ctx context.Context, w http.ResponseWriter, r *http.Request) {
	far, err := p.dial(ctx, "tcp", r.Host)
	if err != nil {
		refuse(w, r, err)
		return
	}
	defer func() { _ = far.Close() }()
	near, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		refuse(w, r, err)
		return
	}
	hangUp := func() { _, _ = near.Close(), far.Close() }
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()
	fmt.Fprint(near, "HTTP/1.1 200 OK\r\n\r\n")
	// However either side ends, the other sees its connection close.
	go func() {
		_, _ = io.Copy(far, buffered.Reader)
		_ = far.(*watched).Conn.(*net.TCPConn).CloseWrite()
	}()
	_, _ = io.Copy(near, far)
}

// watched fails once nothing has passed in either direction for maxSilence.
type watched struct{ net.Conn }

func (c *watched) Read(b []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(maxSilence))
	return c.Conn.Read(b)
}

func (c *watched) Write(b []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(maxSilence))
	return c.Conn.Write(b)
}
