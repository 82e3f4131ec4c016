package sandboxtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/egress"
	"allot.sh/allot/internal/sandbox/link"
	"allot.sh/allot/internal/sandbox/machine"
	"allot.sh/allot/internal/sandbox/worker"
)

// StandIn is a runtime whose machines are HTTP servers in this process. Each keeps a
// number, which /count raises; /gpus lists its devices, /echo returns the request,
// /stream never ends, and /crash ends the machine.
type StandIn struct {
	Restores atomic.Int64
	// Stop drains the worker, as SIGTERM does.
	Stop func()

	mu   sync.Mutex
	gpus []string // in use
}

// Worker starts a worker with room for so many sandboxes of a Template, and waits until it has joined.
func (r *Rig) Worker(name, pool string, room int64, gpus ...string) *StandIn {
	config, err := link.LoadTLS(filepath.Join(r.Dir, "tls", "worker"), link.GatewayRole)
	r.Must(err)
	public, err := egress.Parse([]string{egress.Public})
	r.Must(err)
	s, listener := &StandIn{}, r.listen("127.0.0.1:0")
	o := worker.Options{
		Name: name, Pool: cmp.Or(pool, sandbox.DefaultPool), Dir: filepath.Join(r.Dir, name), Listener: listener, Address: listener.Addr().String(),
		Gateway: r.Link, TLS: config, Store: r.Snapshots, Runtimes: map[string]machine.Runtime{sandbox.GVisor: s}, Fence: s,
		Memory: room << 27, GPUs: gpus, Egress: public, DrainTimeout: Patience, Log: r.log(),
	}
	s.Stop = r.background(func(ctx context.Context) error { return worker.Run(ctx, o) })
	r.Cleanup(s.Stop)
	r.AwaitWorker(name)
	return s
}

// AwaitWorker waits until a worker has joined.
func (r *Rig) AwaitWorker(name string) {
	r.Helper()
	r.Until(name+" has joined", func() bool {
		workers, err := r.DB.Workers(r.Context())
		return err == nil && slices.ContainsFunc(workers, func(w link.Worker) bool { return w.Name == name })
	})
}

// Template returns a template of 128 MiB whose sandboxes do not step down by themselves.
func Template(name string) sandbox.Template {
	return sandbox.Template{
		Name: name, Port: 8080, Limits: sandbox.Limits{Memory: resource.MustParse("128Mi")}, Idle: sandbox.Idle{Pause: sandbox.Duration(time.Hour)},
	}
}

// Define creates a template for the stand-in, for both tenants.
func (r *Rig) Define(t sandbox.Template) {
	r.Helper()
	_, adaErr := r.Ada.CreateTemplate(r.Context(), t, NoFiles)
	_, bobErr := r.Bob.CreateTemplate(r.Context(), t, NoFiles)
	r.Must(cmp.Or(adaErr, bobErr))
}

// Extend implements worker.Fence.
func (*StandIn) Extend(time.Time) error { return nil }

// Clear implements worker.Fence.
func (*StandIn) Clear() error { return nil }

// Version implements machine.Runtime.
func (*StandIn) Version() string { return "stand-in" }

// Pack implements machine.Runtime.
func (*StandIn) Pack(context.Context, string) error { return nil }

// Unpack implements machine.Runtime.
func (*StandIn) Unpack(context.Context, string) error { return nil }

// GPUs returns the devices that machines hold now.
func (s *StandIn) GPUs() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.gpus)
}

// Create implements machine.Runtime. Like a real device, a GPU cannot be opened twice.
func (s *StandIn) Create(_ context.Context, config machine.Config) (machine.Machine, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, gpu := range config.GPUs {
		if slices.Contains(s.gpus, gpu) {
			return nil, fmt.Errorf("%s is busy", gpu)
		}
	}
	s.gpus = append(s.gpus, config.GPUs...)
	m := &counter{runtime: s, gpus: config.GPUs, memory: config.Memory, crashed: make(chan struct{})}
	m.server = httptest.NewServer(m)
	return m, nil
}

// Crashed is the cause of the loss after /crash.
const Crashed = "it was told to crash"

type counter struct {
	runtime *StandIn
	gpus    []string
	memory  int64
	server  *httptest.Server
	count   atomic.Int64
	crash   sync.Once
	crashed chan struct{}
}

func (c *counter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	switch {
	case r.URL.Path == "/count":
		fmt.Fprint(w, c.count.Add(1))
	case r.URL.Path == "/crash":
		c.crash.Do(func() { close(c.crashed) })
	case r.URL.Path == "/stream":
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	case r.URL.Path == "/gpus":
		fmt.Fprint(w, c.gpus)
	case r.URL.Path == "/headers":
		fmt.Fprint(w, r.Host, r.Header)
	case r.URL.Path == "/exec":
		fmt.Fprintln(w, `{"stdout":"aGk="}`+"\n"+`{"exitCode":3}`)
	case strings.HasPrefix(r.URL.Path, "/echo"):
		w.Header().Set("Allot-Error", "elsewhere")
		fmt.Fprintf(w, "%s %s %q %s", r.Method, r.RequestURI, r.Header.Get("Authorization")+r.Header.Get(link.TargetHeader), body)
	}
}

func (c *counter) Start(_ context.Context, dir string, check func() error) error {
	if err := check(); err != nil || dir == "" {
		return err
	}
	c.runtime.Restores.Add(1)
	text, readErr := os.ReadFile(filepath.Join(dir, "count"))
	count, err := strconv.ParseInt(string(text), 10, 64)
	c.count.Store(count)
	return cmp.Or(readErr, err)
}

func (c *counter) Checkpoint(_ context.Context, dir string) error {
	return os.WriteFile(filepath.Join(dir, "count"), fmt.Append(nil, c.count.Load()), 0o600)
}

func (c *counter) Dial(ctx context.Context, _ int) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", c.server.Listener.Addr().String())
}

func (c *counter) Stop() {
	c.server.Close()
	c.runtime.mu.Lock()
	defer c.runtime.mu.Unlock()
	c.runtime.gpus = slices.DeleteFunc(c.runtime.gpus, func(gpu string) bool { return slices.Contains(c.gpus, gpu) })
}

func (*counter) Listen() (net.Listener, error) {
	return new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
}

func (c *counter) Memory() int64                         { return c.memory }
func (*counter) Overfull() bool                          { return false }
func (*counter) WithHeadroom(work func() error) error    { return work() }
func (*counter) SaveFiles(context.Context, string) error { return errors.ErrUnsupported }
func (*counter) SetPaused(bool) error                    { return nil }
func (*counter) CPUTime() time.Duration                  { return 0 }
func (c *counter) Done() <-chan struct{}                 { return c.crashed }
func (*counter) Err() error                              { return errors.New(Crashed) }
