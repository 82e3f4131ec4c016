//go:build node && linux

package service_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"log/slog"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/vishvananda/netlink"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/rootfs"
	"allot.sh/allot/internal/sandbox/sandboxtest"
	"allot.sh/allot/internal/sandbox/service"
)

// The test binary runs itself again, as the variable that is set says.
const (
	workerVariable   = "ALLOT_TEST_WORKER"
	programsVariable = "ALLOT_TEST_PROGRAMS" // the tests, in namespaces of their own
)

func TestMain(m *testing.M) {
	var err error
	switch {
	case os.Getenv(workerVariable) != "":
		var w service.Worker
		ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
		err = cmp.Or(json.Unmarshal([]byte(os.Getenv(workerVariable)), &w), service.Work(ctx, w, slog.Default()))
		stop()
	case os.Getenv(programsVariable) != "":
		if err = netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: 1}}); err == nil {
			os.Exit(m.Run())
		}
	default:
		err = buildAndIsolate()
	}
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}

// builtVariable names a folder that keeps the programs, for a later run on a machine with no compiler.
const builtVariable = "ALLOT_TEST_BUILT"

func build(dir string) error {
	if _, err := os.Stat(dir + "/root/agent"); err == nil {
		return nil
	}
	cmd := exec.CommandContext(context.Background(), "go", "build", "-ldflags=-s", "-o", dir, "allot.sh/allot/cmd/allot-shim", "./testdata/agent")
	cmd.Env, cmd.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	return cmp.Or(cmd.Run(), os.Mkdir(dir+"/root", 0o755), os.Rename(dir+"/agent", dir+"/root/agent"), buildRelease(filepath.Join(dir, release)))
}

func buildAndIsolate() error {
	scratch, err := os.MkdirTemp("", "programs")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	dir := cmp.Or(os.Getenv(builtVariable), scratch)
	if err := build(dir); err != nil {
		return err
	}
	tests := exec.CommandContext(context.Background(), os.Args[0], os.Args[1:]...)
	tests.Env = append(os.Environ(), programsVariable+"="+dir, "PATH="+dir+":"+os.Getenv("PATH")+":/usr/sbin")
	tests.Stdout, tests.Stderr = os.Stdout, os.Stderr
	tests.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS}
	return tests.Run()
}

// rig runs real workers, each in a process of its own.
type rig struct{ *sandboxtest.Rig }

// runscSpy notes every restore as it ends (the command is started ahead), and lets a test have a checkpoint destroy its sandbox.
const runscSpy = `#!/bin/sh
case "$*" in
*" restore "*) %[1]s "$@"; status=$?; echo >> %[2]s/restores; exit $status;;
*" checkpoint "*) if [ -e %[2]s/sabotage ]; then for id; do :; done; %[1]s --root "$2" kill "$id" KILL; echo sabotaged; exit 1; fi;;
esac
exec %[1]s "$@"
`

func start(t *testing.T, o sandboxtest.Options) rig {
	r := rig{sandboxtest.Start(t, o)}
	runsc, err := exec.LookPath("runsc")
	r.Must(cmp.Or(err, os.WriteFile(filepath.Join(r.Dir, "runsc"), fmt.Appendf(nil, runscSpy, runsc, r.Dir), 0o755)))
	return r
}

func (r rig) run(name string, test func(r rig)) {
	r.Run(name, func(t *testing.T) { test(rig{r.In(t)}) })
}

func (r rig) restores() int {
	lines, _ := os.ReadFile(filepath.Join(r.Dir, "restores"))
	return len(lines)
}

type process struct {
	*os.Process
	dir string
	// stop drains the worker and waits for it.
	stop func() error
}

// worker starts a worker with room for so many sandboxes of 128 MiB.
func (r rig) worker(name string, room int64, kernel string, changes ...func(*service.Worker)) process {
	w := service.Worker{
		Name: name, Pool: sandbox.DefaultPool, Dir: filepath.Join(r.Dir, name), Store: r.Store, Memory: room << 27,
		Certificates: filepath.Join(r.Dir, "tls", "worker"), Listen: "127.0.0.1:0", Gateway: r.Link, Kernel: kernel,
	}
	for _, change := range changes {
		change(&w)
	}
	settings, _ := json.Marshal(w)
	cmd := exec.CommandContext(context.WithoutCancel(r.Context()), os.Args[0])
	cmd.Env = append(os.Environ(), workerVariable+"="+string(settings), "PATH="+r.Dir+":"+os.Getenv("PATH"))
	cmd.Stderr, cmd.SysProcAttr = r.Output(), &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	r.Must(cmd.Start())
	p := process{cmd.Process, w.Dir, sync.OnceValue(func() error {
		_, _ = cmd.Process.Signal(syscall.SIGCONT), cmd.Process.Signal(syscall.SIGTERM)
		return cmd.Wait()
	})}
	r.Cleanup(func() { _ = p.stop() })
	r.AwaitWorker(name)
	return p
}

func agentFiles(w io.Writer) error {
	return rootfs.Write(w, filepath.Join(os.Getenv(programsVariable), "root"))
}

func agent(name string) sandbox.Template {
	t := sandboxtest.Template(name)
	t.Command = []string{"/agent", "serve", "8080"}
	return t
}

func (r rig) define(t sandbox.Template) {
	r.Helper()
	_, err := r.Ada.CreateTemplate(r.Context(), t, agentFiles)
	r.Must(err)
}

// create makes a sandbox that goes with the test.
func (r rig) create(template, name string) {
	r.Helper()
	r.Create(template, name)
	r.Cleanup(func() { _ = r.Ada.Delete(context.WithoutCancel(r.Context()), name) })
}

// count checks that both the number in memory and the one in a file have reached n.
func (r rig) count(name string, n int) {
	r.Helper()
	r.Expect(name, "/count", fmt.Sprint(n, n))
}

// descendants returns the processor time, in ticks, of each live process beneath one.
func descendants(pid int) map[int]int {
	found := map[int]int{}
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		text, _ := os.ReadFile(list)
		for word := range strings.FieldsSeq(string(text)) {
			child, _ := strconv.Atoi(word)
			if ticks, alive := ticksOf(child); alive {
				found[child] = ticks
			}
			maps.Copy(found, descendants(child))
		}
	}
	return found
}

func ticksOf(pid int) (ticks int, alive bool) {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	_, rest, _ := strings.Cut(string(stat), ") ")
	fields := strings.Fields(rest)
	if len(fields) < 13 || fields[0] == "Z" {
		return 0, false
	}
	user, _ := strconv.Atoi(fields[11])
	system, _ := strconv.Atoi(fields[12])
	return user + system, true
}

func (p process) ticks() (total int) {
	for _, ticks := range descendants(p.Pid) {
		total += ticks
	}
	return total
}
