package bench

import (
	"bufio"
	"cmp"
	"context"
	_ "embed"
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

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/resource"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/cgroup"
	"allot.sh/allot/internal/sandbox/client"
	"allot.sh/allot/internal/sandbox/rootfs"
	"allot.sh/allot/internal/sandbox/service"
)

var (
	//go:embed workload.py
	workload string
	//go:embed root.py
	rootScript string
)

const (
	port   = 8080
	memory = 256 << 20
	// settle lets what one step leaves behind end before the next is timed.
	settle = time.Second
)

type bench struct {
	Options
	dir, root string
	command   []string
	report    Report
}

// Run measures, in a temporary folder. It starts this program again as the service.
func Run(ctx context.Context, o Options) (Report, error) {
	if err := service.CanWork(); err != nil {
		return Report{}, err
	}
	dir, err := os.MkdirTemp("", "allot-bench")
	if err != nil {
		return Report{}, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	b := &bench{Options: o, dir: dir, root: filepath.Join(dir, "root"), report: Report{Version: 1}}
	copying := exec.CommandContext(ctx, o.Python, "-I", "-S", "-c", rootScript, b.root)
	copying.Stderr = o.Progress
	python, err := copying.Output()
	if err != nil {
		return Report{}, fmt.Errorf("cannot copy %s: %w", o.Python, err)
	}
	b.command = []string{strings.TrimSpace(string(python)), "-I", "-S", "-c", workload}
	hour := sandbox.Duration(time.Hour)
	err = b.serve(ctx, max(o.Burst, 1), sandbox.Idle{Pause: hour}, func(s *served) error {
		if err := b.timeWakes(ctx, s); err != nil {
			return err
		}
		return b.timeBurst(ctx, s)
	})
	if err == nil {
		err = b.serve(ctx, densityRoom, densityIdle, func(s *served) error { return b.measureDensity(ctx, s) })
	}
	return b.report, err
}

// served is a fresh service, with the template "bench", in a cgroup of its own.
type served struct {
	client.Client
	group cgroup.Group
}

func (b *bench) serve(ctx context.Context, room int, idle sandbox.Idle, use func(*served) error) (err error) {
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
	cmd := exec.CommandContext(ctx, self, "serve", "--dir", dir, "--records", dir+"/records.db", "--memory", fmt.Sprint(room*memory),
		"--listen=127.0.0.1:0", "--listen-workers=127.0.0.1:0", "--park-timeout=2m", "--lease=1m")
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	log, err := cmd.StderrPipe()
	if err := cmp.Or(err, s.group.Start(cmd)); err != nil {
		return err
	}
	defer func() { _, _ = s.group.Kill(), cmd.Wait() }()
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
	template := sandbox.Template{
		Name: "bench", Command: b.command, Port: port, Idle: idle,
		Limits: sandbox.Limits{CPU: resource.MustParse("2"), Memory: *resource.NewQuantity(memory, resource.BinarySI)},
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

// timeWakes takes the kinds in turn, so that a change in the machine's load touches them all alike.
func (b *bench) timeWakes(ctx context.Context, s *served) error {
	fmt.Fprintf(b.Progress, "timing %d wake-ups of each kind\n", b.Wakes)
	p, err := b.newPlain(ctx)
	if err != nil {
		return err
	}
	defer p.close()
	if _, err := s.Create(ctx, sandbox.Creation{Name: "sleeper", Template: "bench"}); err != nil {
		return err
	}
	count := 1
	if _, err := s.ask(ctx, "sleeper", count); err != nil {
		return err
	}
	var plain []time.Duration
	wakes := map[sandbox.State][]time.Duration{}
	for range b.Wakes {
		for _, state := range []sandbox.State{sandbox.Local, sandbox.Stored, sandbox.Paused} {
			if asleep, err := s.Suspend(ctx, "sleeper", state); err != nil || asleep.State != state {
				return cmp.Or(err, fmt.Errorf("the sandbox is %s, not %s", asleep.State, state))
			}
			time.Sleep(settle)
			count++
			took, err := s.ask(ctx, "sleeper", count)
			if wakes[state] = append(wakes[state], took); err != nil {
				return err
			}
		}
		time.Sleep(settle)
		took, err := p.restore(ctx)
		if plain = append(plain, took); err != nil {
			return err
		}
	}
	r := &b.report
	r.WakeP50, r.WakeP95 = percentile(wakes[sandbox.Local], 50), percentile(wakes[sandbox.Local], 95)
	r.StoreWakeP50, r.StoreWakeP95 = percentile(wakes[sandbox.Stored], 50), percentile(wakes[sandbox.Stored], 95)
	r.PauseWakeP50, r.PauseWakeP95 = percentile(wakes[sandbox.Paused], 50), percentile(wakes[sandbox.Paused], 95)
	r.PlainP50 = percentile(plain, 50)
	return s.Delete(ctx, "sleeper")
}

// timeBurst also learns what one more running sandbox costs, from what deleting them all frees.
func (b *bench) timeBurst(ctx context.Context, s *served) error {
	fmt.Fprintf(b.Progress, "starting %d sandboxes at once\n", b.Burst)
	time.Sleep(settle)
	began := time.Now()
	burst, err := s.Create(ctx, sandbox.Creation{Name: "burst", Template: "bench", Count: b.Burst})
	if err != nil {
		return err
	}
	var requests errgroup.Group
	for _, one := range burst {
		requests.Go(func() error { _, err := s.ask(ctx, one.Name, 1); return err })
	}
	if err := requests.Wait(); err != nil {
		return err
	}
	b.report.StartsPerSecond = rounded(float64(b.Burst) / time.Since(began).Seconds())
	uncached := func() int64 { time.Sleep(3 * settle); return s.group.MemoryUsed() - s.group.MemoryCached() }
	running := uncached()
	for _, one := range burst {
		if err := s.Delete(ctx, one.Name); err != nil {
			return err
		}
	}
	b.report.RunningMiB = mebibytes((running - uncached()) / int64(b.Burst))
	return nil
}

func mebibytes(bytes int64) float64 { return rounded(float64(bytes) / (1 << 20)) }
