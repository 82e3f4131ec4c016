package bench

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"allot.sh/allot/internal/sandbox"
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
	p, err := b.newPlain(ctx)
	if err != nil {
		return Report{}, err
	}
	defer p.close()
	err = b.measure(ctx, p)
	return b.report, err
}

func (b *bench) measure(ctx context.Context, p *plain) error {
	awake := b.template(sandbox.Idle{Pause: sandbox.Duration(time.Hour)})
	err := b.serve(ctx, roomy, awake, func(s *served) error { return b.timeWakes(ctx, s, p) })
	if err == nil {
		err = b.serve(ctx, roomy, awake, func(s *served) error { return b.timeBursts(ctx, s) })
	}
	if err == nil {
		err = b.serve(ctx, nil, sandbox.Template{Name: "bench", Command: []string{}}, func(s *served) error { return b.timeCommands(ctx, s) })
	}
	if err != nil {
		return err
	}
	// Density is measured in a service of its own while these sandboxes idle.
	return b.serve(ctx, roomy, b.template(sandbox.Idle{}), func(s *served) error {
		return b.timeIdleWakes(ctx, s, p, func() error {
			return b.serve(ctx, cramped, b.template(densityIdle), func(s *served) error { return b.measureDensity(ctx, s) })
		})
	})
}

// Flags of the services. Without any, one has the defaults.
var (
	roomy   = []string{"--park-timeout=2m", "--lease=1m"}
	cramped = []string{"--park-timeout=2m", "--lease=1m", fmt.Sprint("--memory=", densityRoom*memory)}
)

func (b *bench) template(idle sandbox.Idle) sandbox.Template {
	return sandbox.Template{
		Name: "bench", Command: b.command, Port: port, Idle: idle,
		Limits: sandbox.Limits{CPU: resource.MustParse("2"), Memory: *resource.NewQuantity(memory, resource.BinarySI)},
	}
}

func mebibytes(bytes int64) float64 { return rounded(float64(bytes) / (1 << 20)) }
