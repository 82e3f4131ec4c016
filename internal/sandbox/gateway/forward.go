package gateway

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"sync"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/link"
	"allot.sh/allot/internal/sandbox/machine"
	"allot.sh/allot/internal/sandbox/records"
)

// maxWakeUps bounds how often one request wakes a sandbox that something keeps suspending.
const maxWakeUps = 5

var errAsleep = errors.New("asleep")

// toCommand passes a request to the template's port.
func (g *gateway) toCommand(w http.ResponseWriter, r *http.Request, tenant string) error {
	// What follows /v1/sandboxes/NAME/http, as the client wrote it.
	path := "/" + strings.SplitN(r.URL.EscapedPath(), "/", 6)[5]
	return g.forward(w, r, tenant, path, func(t link.Template) int { return t.Port })
}

// toGuest passes a request to the sandbox's guest.
func (g *gateway) toGuest(path string) handler {
	return func(w http.ResponseWriter, r *http.Request, tenant string) error {
		return g.forward(w, r, tenant, path, func(link.Template) int { return machine.GuestPort })
	}
}

// forward sends a request to a sandbox, waking it if need be.
func (g *gateway) forward(w http.ResponseWriter, r *http.Request, tenant, path string, port func(link.Template) int) error {
	body := offer(r.Body)
	for wakeUps := 0; ; wakeUps++ {
		s, err := g.Records.Sandbox(r.Context(), tenant, r.PathValue("name"))
		if err != nil {
			return err
		}
		if port(s.Template) == 0 {
			return fault.Invalid.Errorf("the template %s has no port", s.Template.Name)
		}
		if s.State.Awake() {
			if err := g.send(w, r, body, s, port(s.Template), path); !errors.Is(err, errAsleep) {
				return err
			}
		}
		if wakeUps == maxWakeUps {
			return fault.Unavailable.Errorf("the sandbox does not stay awake")
		}
		if err := g.wake(r.Context(), tenant, s); err != nil {
			return err
		}
	}
}

// send returns errAsleep if the request has certainly not reached the sandbox.
func (g *gateway) send(w http.ResponseWriter, r *http.Request, body *offered, s records.Sandbox, port int, path string) error {
	m, err := g.member(r.Context(), s.Worker)
	if err != nil {
		return errAsleep
	}
	ctx, cancel := m.bound(r.Context())
	defer cancel()
	r = r.WithContext(ctx)
	r.Body = body
	err = link.Forward(w, r, g.workers, func(p *httputil.ProxyRequest) {
		plain, _ := url.PathUnescape(path) // it came from EscapedPath
		p.Out.URL = &url.URL{Scheme: "https", Host: m.Address, Path: plain, RawPath: path, RawQuery: p.In.URL.RawQuery}
		link.Strip(p.Out.Header)
		p.Out.Header.Del("Authorization") // the sandbox must not learn its tenant's token
		p.Out.Header.Set(link.TargetHeader, fmt.Sprint(s.ID, ":", port))
		if p.Out.Body != nil {
			p.Out.Header.Set("Expect", "100-continue") // keeps the body back until the worker has the sandbox
		}
	}, func(response *http.Response) error {
		if response.Header.Get(fault.Header) == string(fault.Elsewhere) {
			return errAsleep
		}
		if s.Losses > 0 {
			response.Header.Set(sandbox.LossesHeader, strconv.Itoa(s.Losses))
		}
		return nil
	})
	failed, _ := errors.AsType[*net.OpError](err)
	switch {
	case err == nil:
		return nil
	case (errors.Is(err, errAsleep) || failed != nil && failed.Op == "dial") && !body.touched():
		return errAsleep
	}
	return fault.Unreachable.Errorf("the worker %s does not answer: %v", m.Name, err)
}

// offered is a body that can be sent again as long as none of it has been read.
type offered struct {
	io.Reader
	opened chan struct{} // closed by the first read
	once   sync.Once
}

func offer(body io.Reader) *offered { return &offered{Reader: body, opened: make(chan struct{})} }

func (o *offered) Read(b []byte) (int, error) {
	o.once.Do(func() { close(o.opened) })
	return o.Reader.Read(b)
}

func (*offered) Close() error { return nil }

func (o *offered) touched() bool {
	select {
	case <-o.opened:
		return true
	default:
		return false
	}
}
