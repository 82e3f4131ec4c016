//go:build node && linux

package service_test

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/client"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/guest"
	"allot.sh/allot/internal/sandbox/sandboxtest"
)

func TestContainers(t *testing.T) {
	r := start(t, sandboxtest.Options{})
	r.worker("one", 16, "")
	r.Must(r.definePod("pod", helper("store", 8081, "1"), helper("slow", 8082, "200m")))
	r.run("each has its own files, and all share a folder", testContainerFiles)
	r.run("one that runs out of memory leaves its neighbours running", testContainerMemory)
	r.run("a limit on processor time holds, in a fork too", testContainerCPU)
	r.run("a command that exits starts again", testCommandExits)
	r.run("a helper that does not boot says why", testBrokenHelper)
	r.run("copies of Python and Node draw their own random bytes", testCopiesReseed)
}

func helper(name string, port int, cpu string) sandbox.Container {
	return sandbox.Container{
		Name: name, Command: []string{"/agent", "serve", fmt.Sprint(port)}, Port: port, Ready: sandbox.Probe{Path: "/year"},
		Env: map[string]string{"GREETING": name}, Limits: sandbox.ContainerLimits{CPU: resource.MustParse(cpu), Memory: resource.MustParse("48Mi")},
	}
}

func (r rig) definePod(name string, helpers ...sandbox.Container) error {
	t, roots := agent(name), client.Roots{}
	t.Containers, t.Limits.Memory = helpers, resource.MustParse("256Mi")
	for _, c := range t.AllContainers() {
		roots[c.Name] = agentFiles
	}
	_, err := r.Ada.RequestTemplate(r.Context(), sandbox.TemplateRequest{Template: t}, roots)
	return err
}

func (r rig) container(sandbox, name string) client.Guest {
	g := r.Ada.Guest(sandbox)
	g.Container = name
	return g
}

func (r rig) readIn(g client.Guest, path string) string {
	r.Helper()
	var text strings.Builder
	r.Must(g.ReadFile(r.Context(), path, &text))
	return text.String()
}

// forkA forks the sandbox a into one that goes with the test.
func (r rig) forkA(name string) {
	r.Helper()
	_, err := r.Ada.Create(r.Context(), sandbox.Creation{Name: name, From: "a"})
	r.Must(err)
	r.Cleanup(func() { _ = r.Ada.Delete(context.WithoutCancel(r.Context()), name) })
}

// awaitLoss waits for a sandbox's first loss, and checks what the next call is told.
func (r rig) awaitLoss(name, cause string) {
	r.Helper()
	r.Until("the loss is known", func() bool { return r.Get(name).Losses > 0 })
	r.Lost(name, cause)
}

// awaitAnswer waits until a command that is starting again listens.
func (r rig) awaitAnswer(name, path string) {
	r.Helper()
	r.Until(path+" is answered", func() bool {
		got, err := r.Try(name, path)
		if fault.CodeOf(err) == fault.Lost {
			r.Fatal("a second loss: ", err)
		}
		return err == nil && got != "no answer"
	})
}

func testContainerFiles(r rig) {
	r.create("pod", "a")
	r.count("a", 1)
	r.count("a", 2)
	r.Expect("a", "/via/8081/count", "1 1")
	r.Must(r.container("a", "store").WriteFile(r.Context(), "/shared/note", nil, strings.NewReader("from store")))
	r.Suspend("a", sandbox.Stored)
	r.forkA("b")
	for _, name := range []string{"a", "b"} {
		r.count(name, 3)
		r.Expect(name, "/via/8081/count", "2 2")
		r.expectFile(name, "/shared/note", "from store")
		slow := r.container(name, "slow")
		if got := r.readIn(slow, "/shared/note") + " " + r.readIn(slow, guest.NameFile); got != "from store "+name+"\n" {
			r.Fatalf("the other helper reads %q", got)
		}
		r.Refused(slow.ReadFile(r.Context(), "/count", io.Discard), fault.NotFound, "/count")
	}
	store := r.container("b", "store")
	var stderr, log strings.Builder
	code, err := store.Exec(r.Context(), guest.Exec{Process: guest.Process{Command: []string{"/agent", "cat"}}}, client.Print(io.Discard, &stderr))
	r.Must(store.Logs(r.Context(), &log))
	if err != nil || code != 7 || stderr.String() != "0store" || log.String() != "serving\n" {
		r.Fatalf("got status %d, %q and the log %q: %v", code, &stderr, &log, err)
	}
	r.Refused(r.container("b", "absent").Logs(r.Context(), io.Discard), fault.NotFound, `no helper container "absent"`)
	r.Refused(r.Ada.ReadFile(r.Context(), "b", guest.HelperRoots+"/store/count", io.Discard), fault.NotFound, "count")
	// Root has what it has in most containers, without the guest's SYS_ADMIN and SYS_PTRACE.
	for _, path := range []string{"/status", "/via/8081/status"} {
		if status, err := r.Try("b", path); !strings.Contains(status, "CapPrm:\t00000000a80405fb") {
			r.Fatalf("%s gives %s: %v", path, status, err)
		}
	}
	_, err = r.Ada.Restart(r.Context(), "b")
	r.Must(err)
	r.Expect("b", "/via/8081/count", "1 3")
	if got := r.readIn(store, "/shared/note"); got != "from store" {
		r.Fatalf("after a restart the shared file has %q", got)
	}
}

func testContainerMemory(r rig) {
	r.create("pod", "a")
	r.count("a", 1)
	r.Expect("a", "/via/8081/count", "1 1")
	r.Expect("a", "/via/8082/count", "1 1")
	r.Suspend("a", sandbox.Local)
	flood := strings.NewReader(strings.Repeat("x", 25<<20))
	r.Refused(r.container("a", "store").WriteFile(r.Context(), "/dev/shm/flood", nil, flood), fault.DiskFull, "no space")
	r.Expect("a", "/via/8081/hog", "no answer")
	r.awaitLoss("a", `the container store ran out of memory (limits.memory is 48 MiB), so the process "agent"`)
	r.count("a", 2)
	r.Expect("a", "/via/8082/count", "2 2")
	r.awaitAnswer("a", "/via/8081/year")
	r.Expect("a", "/via/8081/count", "1 2") // its memory is new, and its file is not
}

func testContainerCPU(r rig) {
	// Unchecked, its share would never fall so far. A busy machine only makes the wait longer.
	isHeld := func(name string) {
		r.Expect(name, "/via/8082/mark", "")
		r.Until("a container limited to 0.2 of a processor has used no more than 0.25", func() bool {
			var cpu, passed float64
			text, err := r.Try(name, "/via/8082/used")
			r.Must(err)
			_, err = fmt.Sscan(text, &cpu, &passed)
			r.Must(err)
			return cpu >= 0.3 && cpu <= 0.25*passed
		})
	}
	r.create("pod", "a")
	r.Expect("a", "/via/8082/spin", "spinning")
	isHeld("a")
	r.count("a", 1)
	r.forkA("b")
	r.Must(r.Ada.Delete(r.Context(), "a"))
	isHeld("b")
	r.count("b", 2)
}

func testCommandExits(r rig) {
	r.create("pod", "a")
	r.count("a", 1)
	r.Expect("a", "/via/8081/count", "1 1")
	r.endServer("a", "/quit?0") // it has a port, so even this status is a loss
	r.awaitLoss("a", "its command exited with status 0, and starts again. Files and other processes are kept\nserving\nlast words")
	r.awaitAnswer("a", "/year")
	r.Expect("a", "/count", "1 2")
	r.Expect("a", "/via/8081/count", "2 2")
}

func testBrokenHelper(r rig) {
	broken := helper("db", 8081, "1")
	broken.Command[1] = "nonsense"
	r.Refused(r.definePod("broken", broken), fault.Invalid, "the command of the container db exited with status 3\nno such mode")
	deaf := helper("db", 8081, "1")
	deaf.Port, deaf.Ready.Timeout = 8099, 1
	r.Refused(r.definePod("deaf", deaf), fault.Invalid, "the container db is not ready after")
}
