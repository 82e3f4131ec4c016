package worker

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize/english"

	"allot.sh/allot/internal/sandbox/egress"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/link"
	"allot.sh/allot/internal/sandbox/machine"
)

// patience is how long a suspension waits for requests to end before it cuts them off.
const patience = 2 * time.Second

// run is one stretch of a sandbox's life in memory.
type run struct {
	machine.Machine
	template  *item[*template]
	lot       *lot
	transport *http.Transport
	stopped   chan struct{}

	// Set by open, and ended by seal.
	ctx   context.Context
	cut   context.CancelFunc
	proxy *egress.Proxy

	paused     atomic.Bool
	doomed     atomic.Bool // its room is promised to another
	requests   atomic.Int64
	lastActive atomic.Pointer[time.Time]

	// The last sample of its processor time.
	sampled time.Time
	cpu     time.Duration
}

func newRun(m machine.Machine, t *item[*template], l *lot) *run {
	n := &run{Machine: m, template: t, lot: l, stopped: make(chan struct{})}
	n.transport = &http.Transport{
		MaxIdleConnsPerHost: 16, IdleConnTimeout: time.Second, DisableCompression: true, MaxResponseHeaderBytes: 256 << 10,
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			_, port, _ := net.SplitHostPort(address)
			number, _ := strconv.Atoi(port)
			ctx, cancel := context.WithTimeout(ctx, time.Minute)
			defer cancel()
			return m.Dial(ctx, number)
		},
	}
	n.touch()
	return n
}

func (n *run) touch() { n.lastActive.Store(new(time.Now())) }

// open lets requests in and, if the template allows any, connections out.
func (n *run) open(ctx context.Context) error {
	n.ctx, n.cut = context.WithCancel(ctx)
	policy := n.template.value.policy
	if len(policy.Template) == 0 {
		return nil
	}
	listener, err := n.Listen()
	if err == nil {
		n.proxy = egress.Serve(listener, policy)
	}
	return err
}

// seal cuts the sandbox off, so that nothing outside sees what it does after its snapshot.
func (n *run) seal(wait time.Duration) {
	for deadline := time.Now().Add(wait); n.requests.Load() > 0 && time.Now().Before(deadline); {
		time.Sleep(5 * time.Millisecond)
	}
	n.cut()
	if n.proxy != nil {
		n.proxy.Close()
		n.proxy = nil
	}
	n.transport.CloseIdleConnections()
}

func (n *run) setPaused(paused bool) error {
	if n.paused.Load() == paused {
		return nil
	}
	if err := n.SetPaused(paused); err != nil {
		return err
	}
	n.paused.Store(paused)
	n.sampled = time.Time{}
	return nil
}

func hostPort(port int) string { return net.JoinHostPort("sandbox", strconv.Itoa(port)) }

// ask makes a request of the sandbox, a POST if there is a message, and returns the end of a successful answer.
func (n *run) ask(ctx context.Context, port int, path string, message any) ([]byte, error) {
	method, body := http.MethodGet, []byte(nil)
	if message != nil {
		method = http.MethodPost
		body, _ = json.Marshal(message) // the guest's messages always encode
	}
	request, err := http.NewRequestWithContext(ctx, method, "http://"+hostPort(port)+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Close = true // or the connection would be in the snapshot
	response, err := n.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusBadRequest {
		// Not wrapped: the sandbox must not choose the code by which the gateway acts.
		return nil, fault.Invalid.Errorf("%v", fault.Of(response))
	}
	return io.ReadAll(io.LimitReader(response.Body, 1<<20))
}

// stop ends a sandbox's machine, if it has one, and frees its room.
func (w *worker) stop(r *resident) {
	if n := r.run; n != nil {
		r.run = nil
		w.change(func() { r.awake = nil })
		w.end(n)
	}
}

func (w *worker) end(n *run) {
	w.halt(n)
	w.vacate(n.lot)
}

// halt ends a run, and keeps its lot.
func (w *worker) halt(n *run) {
	close(n.stopped)
	n.seal(0)
	n.Stop()
	w.templates.release(n.template, time.Now().Add(templateLife))
}

// watch reports the loss if a machine ends by itself.
func (w *worker) watch(id string, n *run) {
	select {
	case <-n.stopped:
	case <-n.Done():
		_ = w.inTurn(id, func(r *resident) error {
			if r.run != n || w.ctx.Err() != nil {
				return nil
			}
			w.stop(r)
			w.lose(r, n.Err().Error())
			return w.report(r)
		})
	}
}

// roomText words an amount of room.
func roomText(room link.Room) string {
	return fmt.Sprintf("%d MiB and %s", room.Memory>>20, english.Plural(room.GPUs, "GPU", "GPUs"))
}
