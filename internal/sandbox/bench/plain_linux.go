package bench

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	specs "github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"allot.sh/allot/internal/sandbox/cell"
	"allot.sh/allot/internal/sandbox/gvisor"
	"allot.sh/allot/internal/sandbox/service"
)

// plain is the workload under runsc alone: no gateway, no guest, no cgroup and no checksum.
// Its network is made before the clock starts, and its image is in the page cache.
type plain struct {
	*bench
	host  *cell.Host
	runsc []string
	image string
}

func (b *bench) newPlain(ctx context.Context) (*plain, error) {
	runsc, runscErr := service.Program("runsc")
	shim, shimErr := service.Program("allot-shim")
	if err := cmp.Or(runscErr, shimErr); err != nil {
		return nil, err
	}
	flags, err := gvisor.Flags(ctx, runsc)
	if err != nil {
		return nil, err
	}
	p := &plain{bench: b, runsc: append([]string{runsc}, flags...), image: filepath.Join(b.dir, "image")}
	if p.host, err = cell.OpenHost(filepath.Join(b.dir, "plain"), shim); err != nil {
		return nil, err
	}
	// Leaves the detached sandboxes to init, as a shell would.
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)
	if _, err = p.start(ctx, []string{"run"}, "1", "checkpoint", "--image-path", p.image); err != nil {
		p.close()
	}
	return p, err
}

func (p *plain) close() { _ = p.host.Close() }

func (p *plain) restore(ctx context.Context) (time.Duration, error) {
	return p.start(ctx, []string{"restore", "--image-path", p.image}, "2")
}

// start times a runsc command up to the workload's first answer, then runs another if one is given, and ends the sandbox.
func (p *plain) start(ctx context.Context, how []string, want string, then ...string) (time.Duration, error) {
	c, err := p.host.NewCell(1000, memory) // only for its folder and its network
	if err != nil {
		return 0, err
	}
	defer c.Stop()
	network, networkErr := c.Veth()
	config, _ := json.Marshal(specs.Spec{
		Version: "1.1.0", Root: &specs.Root{Path: p.root}, Process: &specs.Process{Args: p.command, Cwd: "/"},
		Linux: &specs.Linux{Namespaces: []specs.LinuxNamespace{{Type: specs.NetworkNamespace, Path: network}}},
	})
	log, err := os.Create(filepath.Join(c.Dir, "log"))
	if err := cmp.Or(networkErr, err, os.WriteFile(filepath.Join(c.Dir, "config.json"), config, 0o600)); err != nil {
		return 0, err
	}
	defer log.Close()
	runsc := func(ctx context.Context, args ...string) error {
		cmd := exec.CommandContext(ctx, p.runsc[0], slices.Concat(p.runsc[1:], []string{"--root", c.Dir, gvisor.Overlay(c.Dir, 0)}, args, []string{c.Name})...)
		cmd.Stdout, cmd.Stderr = log, log
		if err := cmd.Run(); err != nil {
			said, _ := os.ReadFile(log.Name())
			return fmt.Errorf("runsc %s: %w: %s", args[0], err, said)
		}
		return nil
	}
	defer func() {
		_ = runsc(context.WithoutCancel(ctx), "delete", "--force") // it may have ended with its checkpoint
	}()
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	began := time.Now()
	if err := runsc(ctx, append(how, "--detach", "--bundle", c.Dir)...); err != nil {
		return 0, err
	}
	conn, err := c.Dial(ctx, port)
	for ; err != nil && ctx.Err() == nil; conn, err = c.Dial(ctx, port) { // only a boot has to wait
		time.Sleep(10 * time.Millisecond)
	}
	if err != nil {
		return 0, fmt.Errorf("the workload does not listen under plain runsc: %w", err)
	}
	fmt.Fprint(conn, "GET / HTTP/1.0\r\n\r\n")
	answer, err := io.ReadAll(conn)
	took := time.Since(began)
	if _ = conn.Close(); err != nil || !strings.HasSuffix(string(answer), "\r\n\r\n"+want) {
		return 0, cmp.Or(err, fmt.Errorf("under plain runsc the workload answers %q", answer))
	}
	if then != nil {
		err = runsc(ctx, then...)
	}
	return took, err
}
