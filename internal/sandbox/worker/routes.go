package worker

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httputil"
	"strconv"
	"strings"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/guest"
	"allot.sh/allot/internal/sandbox/link"
	"allot.sh/allot/internal/sandbox/machine"
)

func (w *worker) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST "+link.WakePath, fault.Handler(w.serveWake))
	mux.Handle("POST "+link.BuildPath, fault.Handler(w.serveBuild))
	mux.Handle("POST "+link.SuspendPath, link.Handle(func(_ context.Context, order link.Order) (struct{}, error) {
		return struct{}{}, w.suspend(order)
	}))
	mux.Handle("POST "+link.DropPath, link.Handle(func(_ context.Context, order link.Order) (struct{}, error) {
		w.drop(order.Sandbox)
		w.copies.drop(order.Snapshot)
		return struct{}{}, nil
	}))
	return fault.Handler(func(out http.ResponseWriter, r *http.Request) error {
		if target := r.Header.Get(link.TargetHeader); target != "" {
			return w.serveSandbox(out, r, target)
		}
		mux.ServeHTTP(out, r)
		return nil
	})
}

func (w *worker) serveWake(out http.ResponseWriter, r *http.Request) error {
	var order link.Order
	if err := link.Decode(r.Body, &order); err != nil {
		return err
	}
	admitted := false
	err := w.wake(order, func() { admitted, _ = true, http.NewResponseController(out).Flush() })
	var outcome link.Outcome
	if err != nil && !admitted {
		return err
	} else if err != nil {
		w.Log.Warn("cannot wake a sandbox", "id", order.Sandbox, "error", err)
		outcome.Error = fault.From(err)
	}
	_ = json.NewEncoder(out).Encode(outcome) // fails only when the gateway has gone
	return nil
}

func (w *worker) serveBuild(out http.ResponseWriter, r *http.Request) error {
	var spec link.Template
	if err := json.Unmarshal([]byte(r.Header.Get(link.TemplateHeader)), &spec); err != nil {
		return err
	}
	built, err := w.build(r.Context(), spec, strings.Fields(r.Header.Get(link.DisplaceHeader)), r.Body)
	if err == nil {
		fault.WriteJSON(out, http.StatusOK, built)
	}
	return err
}

// serveSandbox passes a request to a sandbox that is awake. It refuses before it reads
// the body, so that the gateway can wake the sandbox and send it again.
func (w *worker) serveSandbox(out http.ResponseWriter, r *http.Request, target string) error {
	id, portText, _ := strings.Cut(target, ":")
	port, _ := strconv.Atoi(portText)
	told, unsaid := strconv.Atoi(r.Header.Get(sandbox.LossesHeader))
	var n *run
	var open context.Context
	err := w.inTurn(id, func(r *resident) error {
		if r.run == nil || w.thaw(r, nil, nil) != nil {
			return fault.Elsewhere.Errorf("the sandbox is not awake on the worker %s", w.Name)
		}
		if unsaid == nil && (r.loss != "" || r.losses > told) { // the gateway reads the record again, and tells the user
			return fault.Elsewhere.Errorf("the sandbox has had a loss")
		}
		n, open = r.run, r.run.ctx
		n.requests.Add(1)
		return nil
	})
	if err != nil {
		return err
	}
	defer n.requests.Add(-1)
	defer n.touch()
	defer n.spareFor(0)
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(open, cancel)()
	err = link.Forward(out, r.WithContext(ctx), n.transport, func(p *httputil.ProxyRequest) {
		p.Out.URL.Scheme, p.Out.URL.Host, p.Out.URL.RawQuery = "http", hostPort(port), p.In.URL.RawQuery
		link.Strip(p.Out.Header)
		p.Out.Header.Del("Expect")
	}, func(response *http.Response) error {
		if port == machine.GuestPort && n.origin.Guest < guest.Version && isUnknownCall(response) {
			return errOldGuest
		}
		// The guest's errors are the API's own, but nothing in a sandbox may have a request sent twice.
		code := response.Header.Get(fault.Header)
		if link.Strip(response.Header); port == machine.GuestPort && code != "" && code != string(fault.Elsewhere) {
			response.Header.Set(fault.Header, code)
		}
		return nil
	})
	if err != nil && !errors.Is(err, errOldGuest) {
		return fault.Unreachable.Errorf("the sandbox does not answer on port %d: %v", port, err)
	}
	return err
}

var errOldGuest = fault.Unimplemented.Errorf("the sandbox was booted by an earlier Allot, which lacks this call: " +
	"`allot sandbox restart NAME` boots it afresh with its files")

func isUnknownCall(response *http.Response) bool {
	refused := response.StatusCode == http.StatusNotFound || response.StatusCode == http.StatusMethodNotAllowed
	return refused && response.Header.Get(fault.Header) == ""
}
