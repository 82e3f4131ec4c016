package bench

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/cgroup"
	"allot.sh/allot/internal/sandbox/client"
	"allot.sh/allot/internal/sandbox/rootfs"
	"allot.sh/allot/internal/sandbox/service"
)

// served is a fresh service, with the template "bench", in a cgroup of its own.
type served struct {
	client.Client
	group cgroup.Group
}

func (b *bench) serve(ctx context.Context, flags []string, template sandbox.Template, use func(*served) error) (err error) {
	self, selfErr := os.Executable()
	dir, dirErr := os.MkdirTemp(b.dir, "")
	if err := cmp.Or(selfErr, dirErr); err != nil {
		return err
	}
	s := &served{}
	if s.group, err = cgroup.New("allot-bench-" + sandbox.NewID()); err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, s.group.Remove(), os.RemoveAll(dir)) }()
	cmd := exec.CommandContext(ctx, self, "serve", "--dir", dir, "--records", dir+"/records.db",
		"--listen=127.0.0.1:0", "--listen-workers=127.0.0.1:0")
	cmd.Args = append(cmd.Args, flags...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	log, err := cmd.StderrPipe()
	if err := cmp.Or(err, s.group.Start(cmd)); err != nil {
		return err
	}
	// The service goes first, or it would report the end of its sandboxes as losses.
	defer func() { _, _, _ = cmd.Process.Kill(), s.group.Kill(), cmd.Wait() }()
	lines := bufio.NewReader(log)
	first, _ := lines.ReadString('\n')
	if s.URL = regexp.MustCompile(`http://\S+`).FindString(first); s.URL == "" {
		return fmt.Errorf("the service does not start: %s", first)
	}
	ctx, stopped := context.WithCancel(ctx)
	defer stopped()
	go func() { _, _ = io.Copy(b.Progress, lines); stopped() }()
	token, err := os.ReadFile(filepath.Join(dir, "tenants", service.DefaultTenant))
	if s.Token = strings.TrimSpace(string(token)); err != nil {
		return err
	}
	if _, err := s.CreateTemplate(ctx, template, func(w io.Writer) error { return rootfs.Write(w, b.root) }); err != nil {
		return err
	}
	return use(s)
}

// ask times a request, and checks by its answer that the sandbox has forgotten nothing.
func (s *served) ask(ctx context.Context, name string, count int) (time.Duration, error) {
	var answer strings.Builder
	began := time.Now()
	err := s.Request(ctx, name, http.MethodGet, "/", nil, &answer)
	if err == nil && answer.String() != strconv.Itoa(count) {
		err = fmt.Errorf("%s counts %.40q requests, not %d", name, answer.String(), count)
	}
	return time.Since(began), err
}

// settled waits until the service's memory has stopped changing, and returns it without the page cache.
func (s *served) settled(ctx context.Context) int64 {
	const noise = 16 << 20
	for before := int64(0); ; {
		time.Sleep(3 * settle)
		now := s.group.MemoryUsed() - s.group.MemoryCached()
		if max(now-before, before-now) < noise || ctx.Err() != nil {
			return now
		}
		before = now
	}
}
