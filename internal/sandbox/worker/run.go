package worker

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/dustin/go-humanize/english"

	"allot.sh/allot/internal/sandbox/egress"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/link"
	"allot.sh/allot/internal/sandbox/machine"
	"allot.sh/allot/internal/sandbox/snapshot"
)

const (
	// patience is how long a suspension waits for requests to end before it cuts them off.
	patience = 2 * time.Second
	// restartTimeout is how long after a loss a request waits for the template's command to listen again.
	restartTimeout = 30 * time.Second
)

// run is one stretch of a sandbox's life in memory.
type run struct {
	machine.Machine
	origin    snapshot.Origin
	memory    string // the folder of the snapshot that it began as; empty if it was booted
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
	relieving  atomic.Bool
	lastActive atomic.Pointer[time.Time]
	spared     atomic.Pointer[time.Time] // until when it is not paused early
	restarting atomic.Pointer[time.Time] // until when a refused connection is tried again

	// When it was last saved, and how long that took.
	saved    time.Time
	saveTook time.Duration
	// The last sample of its processor time.
	sampled time.Time
	cpu     time.Duration
}

func newRun(m machine.Machine, origin snapshot.Origin, memory string, t *item[*template], l *lot) *run {
	n := &run{Machine: m, origin: origin, memory: memory, template: t, lot: l, stopped: make(chan struct{}), saved: time.Now()}
	n.transport = &http.Transport{
		MaxIdleConnsPerHost: 16, IdleConnTimeout: time.Second, DisableCompression: true, MaxResponseHeaderBytes: 256 << 10, DialContext: n.dial,
	}
	n.touch()
	n.spareFor(0)
	n.restarting.Store(new(time.Time))
	return n
}

func (n *run) dial(ctx context.Context, _, address string) (net.Conn, error) {
	_, text, _ := net.SplitHostPort(address)
	port, _ := strconv.Atoi(text)
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		conn, err := n.Dial(ctx, port)
		if errors.Is(err, syscall.ECONNREFUSED) && port != n.template.value.Port && port != machine.GuestPort {
			if conn, ok := n.dialLoopback(ctx, port); ok {
				return conn, nil
			}
		}
		restarting := port == n.template.value.Port && time.Now().Before(*n.restarting.Load())
		if !restarting || !errors.Is(err, syscall.ECONNREFUSED) {
			return conn, err
		}
		time.Sleep(25 * time.Millisecond)
	}
}

func (n *run) wasBooted() bool { return n.memory == "" }

func (n *run) expectRestart() { n.restarting.Store(new(time.Now().Add(restartTimeout))) }

func (n *run) spareFor(wait time.Duration) { n.spared.Store(new(time.Now().Add(wait))) }

func (n *run) hasEnded() bool {
	select {
	case <-n.Done():
		return true
	default:
		return false
	}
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
		w.leave(r)
		w.end(n)
	}
}

// leave parts a sandbox from its run.
func (w *worker) leave(r *resident) {
	r.run = nil
	w.change(func() { r.awake = nil })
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

// roomText words an amount of room.
func roomText(room link.Room) string {
	return fmt.Sprintf("%d MiB and %s", room.Memory>>20, english.Plural(room.GPUs, "GPU", "GPUs"))
}
