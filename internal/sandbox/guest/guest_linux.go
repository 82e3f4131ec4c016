package guest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"

	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/machine"
)

type guest struct {
	vm       bool
	template atomic.Pointer[Process]
	children children
	log      *Tail
	ended    chan error
}

// Run serves until the template's command ends, and returns how it did.
func Run(vm bool) error {
	if vm {
		if err := bootSystem(); err != nil {
			return err
		}
	}
	if hosts, _ := os.ReadFile("/etc/hosts"); len(hosts) == 0 { // images leave this to the runtime
		_, _ = os.MkdirAll("/etc", 0o755), os.WriteFile("/etc/hosts", []byte("127.0.0.1 localhost sandbox\n"), 0o644)
	}
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp4", fmt.Sprint(":", machine.GuestPort))
	if err != nil {
		return err
	}
	g := &guest{vm: vm, log: NewTail(64 << 10), ended: make(chan error, 1)}
	g.children.reap()
	mux := http.NewServeMux()
	mux.HandleFunc("GET /health", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /logs", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, g.log) })
	mux.Handle("POST /start", fault.Handler(g.start))
	mux.Handle("POST /greet", fault.Handler(g.greet))
	mux.Handle("POST /exec", fault.Handler(g.exec))
	mux.Handle("GET /files", fault.Handler(getFile))
	mux.Handle("PUT /files", fault.Handler(g.putFile))
	go func() {
		g.ended <- http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			// The guest is root, and the template's command need not be.
			if !strings.HasPrefix(r.RemoteAddr, machine.HostAddress+":") {
				fault.Write(w, fault.Unauthenticated.Errorf("only the worker may call"))
				return
			}
			mux.ServeHTTP(w, r)
		}))
	}()
	return <-g.ended
}

func (g *guest) start(_ http.ResponseWriter, r *http.Request) error {
	var p Process
	if err := json.NewDecoder(r.Body).Decode(&p); err != nil {
		return err
	}
	g.template.Store(&p)
	if p.Dir != "" {
		_ = os.MkdirAll(p.Dir, 0o755) // starting the command reports a failure better
	}
	if len(p.Command) == 0 {
		return nil
	}
	child, err := g.children.start(p, nil)
	if err != nil {
		return err
	}
	go func() {
		code := child.wait(func(e Event) { _, _ = g.log.Write(append(e.Stdout, e.Stderr...)) })
		log := g.log.String()
		g.ended <- fmt.Errorf("its command exited with status %d\n%s", code, log[max(0, len(log)-1024):])
	}()
	return nil
}

func (g *guest) greet(_ http.ResponseWriter, r *http.Request) error {
	var greeting Greeting
	if err := json.NewDecoder(r.Body).Decode(&greeting); err != nil {
		return err
	}
	if g.vm {
		if err := refreshKernel(greeting); err != nil {
			return err
		}
	}
	return errors.Join(os.MkdirAll(filepath.Dir(NameFile), 0o755), os.WriteFile(NameFile, []byte(greeting.Name+"\n"), 0o644))
}

func filePath(r *http.Request) (string, error) {
	path := r.URL.Query().Get("path")
	if !filepath.IsAbs(path) {
		return "", fault.Invalid.Errorf("path must be absolute, not %.200q", path)
	}
	return path, nil
}

func fileError(err error) error {
	switch {
	case err == nil || errors.Is(err, syscall.ENOSPC):
		return err
	case errors.Is(err, fs.ErrNotExist):
		return fault.NotFound.Errorf("%v", err)
	}
	return fault.Invalid.Errorf("%v", err)
}

func getFile(w http.ResponseWriter, r *http.Request) error {
	path, err := filePath(r)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return fileError(err)
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return fault.Invalid.Errorf("%s is not a plain file", path)
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	if _, err := io.Copy(w, file); err != nil {
		panic(http.ErrAbortHandler) // so that a part is not taken for the whole
	}
	return nil
}

// putFile replaces a file whole or not at all.
func (g *guest) putFile(w http.ResponseWriter, r *http.Request) error {
	path, err := filePath(r)
	if err != nil {
		return err
	}
	mode := fs.FileMode(0o644)
	if r.URL.Query().Get("executable") == "true" {
		mode = 0o755
	}
	owner, err := lookUpUser(g.template.Load().User)
	if err != nil {
		return err
	}
	if err := makeDirs(filepath.Dir(path), owner); err != nil {
		return fileError(err)
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".allot")
	if err != nil {
		return fileError(err)
	}
	defer os.Remove(file.Name())
	_, err = io.Copy(file, r.Body)
	if err = errors.Join(err, file.Chown(int(owner.Uid), int(owner.Gid)), file.Chmod(mode), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return fileError(err)
}

func makeDirs(dir string, owner account) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return errors.Join(makeDirs(filepath.Dir(dir), owner), os.MkdirAll(dir, 0o755), os.Chown(dir, int(owner.Uid), int(owner.Gid)))
}
