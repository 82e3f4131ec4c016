//go:build node && linux

package service_test

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/net/websocket"
	"k8s.io/apimachinery/pkg/api/resource"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/guest"
	"allot.sh/allot/internal/sandbox/machine"
	"allot.sh/allot/internal/sandbox/sandboxtest"
)

func TestCounterSurvivesOnGVisor(t *testing.T) { testCounter(t, sandbox.GVisor, "") }

func TestCounterSurvivesOnMicroVM(t *testing.T) {
	kernel := os.Getenv("ALLOT_TEST_KERNEL")
	if kernel == "" {
		t.Fatal("set ALLOT_TEST_KERNEL to a folder with an unpacked kernel package")
	}
	testCounter(t, sandbox.MicroVM, kernel)
}

// testCounter has two workers with room for one sandbox each. A fork takes the
// place of the suspended sandbox, which must then wake on the other worker.
func testCounter(t *testing.T, runtime, kernel string) {
	r := start(t, sandboxtest.Options{})
	r.worker("one", 1, kernel)
	r.worker("two", 1, kernel)
	template := agent("agent")
	template.Runtime, template.Ready.Timeout = runtime, sandbox.Duration(5*time.Minute)
	r.define(template)
	r.Create("agent", "a")
	r.count("a", 1)
	moves := 0
	for n := 2; n <= 21; n++ {
		before := r.Get("a").Worker
		r.Suspend("a", sandbox.Local)
		if n%4 != 0 {
			r.count("a", n)
			continue
		}
		_, err := r.Ada.Create(r.Context(), sandbox.Creation{Name: "fork", From: "a"})
		r.Must(err)
		r.count("fork", n)
		r.count("fork", n+1)
		r.count("a", n)
		mine, err := r.Try("a", "/random")
		if theirs, _ := r.Try("fork", "/random"); err != nil || mine == theirs {
			t.Fatalf("a sandbox and its fork both drew %q: %v", mine, err)
		}
		r.expectFile("fork", guest.NameFile, "fork\n")
		r.Must(r.Ada.Delete(r.Context(), "fork"))
		if r.Get("a").Worker != before {
			moves++
		}
	}
	r.expectFile("a", guest.NameFile, "a\n")
	r.Suspend("a", sandbox.Paused)
	r.count("a", 22)
	if s := r.Get("a"); moves < 2 || s.Losses > 0 {
		t.Fatalf("it moved %d times, and is %+v", moves, s)
	}
}

func (r rig) expectFile(name, path, want string) {
	r.Helper()
	var got strings.Builder
	if err := r.Ada.ReadFile(r.Context(), name, path, &got); err != nil || got.String() != want {
		r.Fatalf("%s has %d bytes, %.40q, want %.40q: %v", path, got.Len(), got.String(), want, err)
	}
}

func TestOnGVisor(t *testing.T) {
	r := start(t, sandboxtest.Options{})
	w := r.worker("one", 4, "", allowing("*:*", "10.9.9.9:*"))
	r.define(agent("agent"))
	r.run("simultaneous requests cause one restore", testOneRestore)
	r.run("commands and files", testCommands)
	r.run("streams and WebSockets", testStreams)
	r.run("idle sandboxes step down", testIdleness)
	r.run("tenants are apart", testTenants)
	r.run("the network is closed", testNetwork)
	r.run("limits hold", func(r rig) { testLimits(r, w) })
	r.run("a template that does not boot says why", func(r rig) {
		broken := agent("broken")
		broken.Command[1] = "nonsense"
		_, err := r.Ada.CreateTemplate(r.Context(), broken, agentFiles)
		r.Refused(err, fault.Invalid, "exited with status 3\nno such mode")
		broken.Command = []string{"absent"}
		_, err = r.Ada.CreateTemplate(r.Context(), broken, agentFiles)
		r.Refused(err, fault.Invalid, "not on the PATH")
	})
}

func testOneRestore(r rig) {
	r.create("agent", "a")
	r.count("a", 1)
	r.Suspend("a", sandbox.Stored)
	before := r.restores()
	var requests sync.WaitGroup
	for range 50 {
		requests.Go(func() {
			if err := r.Ada.Request(r.Context(), "a", http.MethodPost, "/count", strings.NewReader("a body"), io.Discard); err != nil {
				r.Error(err)
			}
		})
	}
	requests.Wait()
	if r.count("a", 52); r.restores()-before != 1 {
		r.Fatalf("there were %d restores", r.restores()-before)
	}
}

func testCommands(r rig) {
	r.create("agent", "a")
	large := strings.Repeat("0123456789", 100_000)
	var stdout, stderr strings.Builder
	cat := guest.Process{Command: []string{"/agent", "cat"}, Env: map[string]string{"GREETING": "hello"}, User: "1000"}
	code, err := r.Ada.Exec(r.Context(), "a", guest.Exec{Process: cat, Stdin: []byte(large)}, &stdout, &stderr)
	if err != nil || code != 7 || stdout.String() != large || stderr.String() != "1000hello" {
		r.Fatalf("got status %d, %d bytes and %q: %v", code, stdout.Len(), &stderr, err)
	}
	_, err = r.Ada.Exec(r.Context(), "a", guest.Exec{Process: guest.Process{Command: []string{"/agent", "spawn"}}}, io.Discard, io.Discard)
	r.Must(err)
	r.Suspend("a", sandbox.Stored)
	r.Must(r.Ada.WriteFile(r.Context(), "a", "/work/a b&c", false, strings.NewReader(large)))
	r.Suspend("a", sandbox.Stored)
	r.expectFile("a", "/work/a b&c", large)
	r.Until("the process left in the background answers", func() bool { got, _ := r.Try("a", "/dial?127.0.0.1:9090"); return got == "true" })
	r.Refused(r.Ada.ReadFile(r.Context(), "a", "/absent", io.Discard), fault.NotFound, "/absent")
	r.Refused(r.Ada.ReadFile(r.Context(), "a", "/work", io.Discard), fault.Invalid, "not a plain file")
	r.Expect("a", fmt.Sprintf("/get?http://127.0.0.1:%d/health", machine.GuestPort), "401")
	stdout.Reset()
	if err := r.Ada.Logs(r.Context(), "a", &stdout); err != nil || stdout.String() != "serving\n" {
		r.Fatalf("the log is %q: %v", &stdout, err)
	}
}

func (r rig) stream(name string) io.Closer {
	response, err := r.Ada.Do(r.Context(), http.MethodGet, "/v1/sandboxes/"+name+"/http/stream", nil, nil)
	r.Must(err)
	if line, err := bufio.NewReader(response.Body).ReadString('\n'); line != "first\n" {
		r.Fatalf("the stream begins with %q: %v", line, err)
	}
	return response.Body
}

func (r rig) socket(name string) *websocket.Conn {
	config, err := websocket.NewConfig("ws"+strings.TrimPrefix(r.Ada.URL, "http")+"/v1/sandboxes/"+name+"/http/socket", r.Ada.URL)
	r.Must(err)
	config.Header.Set("Authorization", "Bearer "+r.Ada.Token)
	conn, err := config.DialContext(r.Context())
	r.Must(err)
	r.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (r rig) expectEcho(conn *websocket.Conn) {
	r.Helper()
	var echo string
	if err := cmp.Or(websocket.Message.Send(conn, "ping"), websocket.Message.Receive(conn, &echo)); echo != "ping" {
		r.Fatalf("the echo is %q: %v", echo, err)
	}
}

func testStreams(r rig) {
	r.create("agent", "a")
	conn := r.socket("a")
	r.expectEcho(conn)
	_, err := r.Ada.Create(r.Context(), sandbox.Creation{Name: "fork", From: "a"})
	r.Must(err)
	r.count("fork", 1)
	r.Must(r.Ada.Delete(r.Context(), "fork"))
	r.expectEcho(conn)
	defer r.stream("a").Close()
	r.Suspend("a", sandbox.Local)
	if websocket.Message.Receive(conn, new(string)) == nil {
		r.Fatal("the socket outlived the suspension")
	}
	r.count("a", 1)
}

func testIdleness(r rig) {
	const step = sandbox.Duration(time.Second)
	template := agent("drowsy")
	template.Idle = sandbox.Idle{Pause: step, Suspend: 2 * step, Store: 3 * step}
	r.define(template)
	r.create("drowsy", "idle")
	r.create("drowsy", "streaming")
	stream := r.stream("streaming")
	r.count("idle", 1)
	seen := map[sandbox.State]bool{}
	r.Until("it is stored", func() bool { seen[r.Get("idle").State] = true; return seen[sandbox.Stored] })
	if state := r.Get("streaming").State; !seen[sandbox.Paused] || state != sandbox.Running {
		r.Fatalf("the idle one went through %v, and the streaming one is %s", seen, state)
	}
	stream.Close()
	r.Await("streaming", sandbox.Stored)
	r.count("idle", 2)
}

func testTenants(r rig) {
	r.create("agent", "a")
	r.count("a", 1)
	if seen, err := r.Bob.Sandboxes(r.Context()); err != nil || len(seen) > 0 {
		r.Fatalf("bob sees %v: %v", seen, err)
	}
	r.Refused(r.Bob.Request(r.Context(), "a", http.MethodGet, "/count", nil, io.Discard), fault.NotFound, "no sandbox")
	r.Refused(r.Bob.ReadFile(r.Context(), "a", "/count", io.Discard), fault.NotFound, "no sandbox")
	r.count("a", 2)
}

func testNetwork(r rig) {
	// A server of the test's, on every address of the namespace that it shares with the worker.
	address, _ := netlink.ParseAddr("10.9.9.9/32")
	r.Must(netlink.AddrAdd(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: 1, Name: "lo"}}, address))
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	r.Must(server.Listener.Close())
	var err error
	server.Listener, err = new(net.ListenConfig).Listen(r.Context(), "tcp4", ":7000")
	r.Must(err)
	server.Start()
	defer server.Close()

	open := agent("open")
	open.Egress = []string{"10.9.9.9:7000", "*:7000"}
	r.define(open)
	r.create("agent", "closed")
	r.create("open", "open")
	_, err = r.Ada.Exec(r.Context(), "open", guest.Exec{Process: guest.Process{Command: []string{"/agent", "spawn"}}}, io.Discard, io.Discard)
	r.Must(err)
	r.Until("the second port is open", func() bool { got, _ := r.Try("open", "/dial?"+machine.Address+":9090"); return got == "true" })
	// The worker's side of the link, the worker's own network, and the other sandbox's port.
	for _, to := range []string{machine.HostAddress + ":7000", machine.HostAddress + ":" + machine.ProxyPort, "10.9.9.9:7000", machine.Address + ":9090"} {
		r.Expect("closed", "/dial?"+to, "false")
	}
	r.Expect("open", "/dial?10.9.9.9:7000", "false")
	r.Expect("open", "/get?http://10.9.9.9:7000", "200")
	r.Expect("open", "/get?http://10.9.9.9:7001", "403")
	r.Expect("open", "/get?http://localhost:7000", "403")
	r.Suspend("open", sandbox.Local)
	r.Expect("open", "/get?http://10.9.9.9:7000", "200")
}

func testLimits(r rig, w process) {
	r.create("agent", "runaway")
	r.create("agent", "neighbour")
	r.count("neighbour", 1)
	r.count("runaway", 1)
	r.endServer("runaway", "/hog")
	r.Lost("runaway", "out of memory")
	r.Expect("runaway", "/count", "1 2")
	r.count("neighbour", 2)

	slow := agent("slow")
	slow.Limits.CPU = resource.MustParse("250m")
	r.define(slow)
	r.create("slow", "spinner")
	r.Expect("spinner", "/spin", "spinning")
	time.Sleep(time.Second) // lets the spare be made
	began, before := time.Now(), descendants(w.Pid)
	time.Sleep(2 * time.Second)
	ticks := 0
	for pid, after := range descendants(w.Pid) {
		ticks = max(ticks, after-cmp.Or(before[pid], after))
	}
	if share := float64(ticks) / 100 / time.Since(began).Seconds(); share == 0 || share > 0.35 {
		r.Fatalf("a sandbox limited to 0.25 of a processor uses %.2f", share)
	}
}
