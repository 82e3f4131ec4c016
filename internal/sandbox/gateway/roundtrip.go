package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/link"
	"allot.sh/allot/internal/sandbox/records"
)

// maxWakeUps bounds how often one request wakes a sandbox that something keeps suspending.
const maxWakeUps = 5

var errAsleep = errors.New("asleep")

// RoundTrip sends a request to a port of a sandbox, waking it if need be. Port 0 is the template's.
// Of the request's URL only the path and the query count, and the caller must take out any token first.
// The request's context must end in time, and its body is left open.
//
// After a loss the error is Lost, once, and the request is not sent.
// An error of the worker or the guest comes as a response with fault.Header.
func (g *gateway) RoundTrip(r *http.Request, tenant, name string, port int) (*http.Response, error) {
	if isReceipt(r, port) {
		return g.RoundTripAside(r, tenant, name, port)
	}
	return g.roundTrip(r, tenant, name, port, g.tellLosses)
}

// RoundTripAside is RoundTrip for a request whose error would not reach the user. It leaves any loss to be told by another.
func (g *gateway) RoundTripAside(r *http.Request, tenant, name string, port int) (*http.Response, error) {
	return g.roundTrip(r, tenant, name, port, g.Sandbox)
}

type finder func(ctx context.Context, tenant, name string) (records.Sandbox, error)

func (g *gateway) roundTrip(r *http.Request, tenant, name string, port int, find finder) (*http.Response, error) {
	if port < 0 || port > 65535 {
		return nil, fault.Invalid.Errorf("the port must be from 1 to 65535, not %d", port)
	}
	body := offer(r.Body)
	for wakeUps := 0; ; wakeUps++ {
		s, err := find(r.Context(), tenant, name)
		if err != nil {
			return nil, err
		}
		if port = cmp.Or(port, s.Template.Port); port == 0 {
			return nil, fault.Invalid.Errorf("the template %s has no port", s.Template.Name)
		}
		if s.State.Awake() {
			if response, err := g.send(r, body, s, port); !errors.Is(err, errAsleep) {
				return response, err
			}
		}
		if wakeUps == maxWakeUps {
			return nil, fault.Unavailable.Errorf("the sandbox does not stay awake")
		}
		if err := g.wake(r.Context(), tenant, s); err != nil {
			return nil, err
		}
	}
}

// tellLosses returns the record of a sandbox whose user knows of all its losses, or else tells of them with the error Lost.
func (g *gateway) tellLosses(ctx context.Context, tenant, name string) (records.Sandbox, error) {
	for {
		s, err := g.Sandbox(ctx, tenant, name)
		if err != nil || s.Told == s.Losses {
			return s, err
		}
		switch mine, err := g.Records.Tell(ctx, s); {
		case err != nil:
			return s, err
		case mine:
			losses := "a loss"
			if untold := s.Losses - s.Told; untold > 1 {
				losses = fmt.Sprint(untold, " losses")
			}
			return s, fault.Lost.Errorf("the sandbox has had %s: %s. This call was not carried out, and the next will be", losses, strings.TrimSuffix(s.UntoldCauses(), "."))
		}
	}
}

// send returns errAsleep if the request has certainly not reached the sandbox.
func (g *gateway) send(r *http.Request, body *offered, s records.Sandbox, port int) (*http.Response, error) {
	m, err := g.member(r.Context(), s.Worker)
	if err != nil {
		return nil, errAsleep
	}
	ctx, cancel := m.bound(r.Context())
	context.AfterFunc(ctx, cancel)
	out := r.Clone(ctx)
	out.RequestURI, out.Host = "", cmp.Or(r.Host, r.URL.Host)
	out.URL = &url.URL{Scheme: "https", Host: m.Address, Path: r.URL.Path, RawPath: r.URL.RawPath, RawQuery: r.URL.RawQuery}
	link.Strip(out.Header)
	out.Header.Set(link.TargetHeader, fmt.Sprint(s.ID, ":", port))
	out.Header.Set(sandbox.LossesHeader, strconv.Itoa(s.Losses)) // a worker that knows of more refuses the request
	if r.Body != nil && r.Body != http.NoBody {
		out.Body, out.GetBody = body, nil
		out.Header.Set("Expect", "100-continue") // keeps the body back until the worker has the sandbox
	}
	response, err := g.workers.RoundTrip(out)
	if err == nil && response.Header.Get(fault.Header) == string(fault.Elsewhere) {
		_, err = response.Body.Close(), errAsleep
	}
	if err != nil {
		cancel()
		failed, _ := errors.AsType[*net.OpError](err)
		if (errors.Is(err, errAsleep) || failed != nil && failed.Op == "dial") && !body.touched() {
			return nil, errAsleep
		}
		return nil, fault.Unreachable.Errorf("the worker %s does not answer: %v", m.Name, err)
	}
	if s.Losses > 0 {
		response.Header.Set(sandbox.LossesHeader, strconv.Itoa(s.Losses))
	}
	if connection := response.Body; response.StatusCode == http.StatusSwitchingProtocols { // the transport has let go of it
		context.AfterFunc(ctx, func() { _ = connection.Close() })
	}
	return response, nil
}
