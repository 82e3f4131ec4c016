package bench

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/guest"
)

// timeBursts times a template's first burst, and one that its worker has learnt to expect.
// It also learns what one more running sandbox costs, from what deleting the first ones frees.
func (b *bench) timeBursts(ctx context.Context, s *served) (err error) {
	fmt.Fprintf(b.Progress, "starting %d sandboxes at once, twice\n", b.Burst)
	s.settled(ctx)
	if b.report.FirstStartsPerSecond, err = b.timeBurst(ctx, s, "first"); err != nil {
		return err
	}
	running := s.settled(ctx)
	for i := range b.Burst {
		if err := s.Delete(ctx, fmt.Sprint("first-", i)); err != nil {
			return err
		}
	}
	b.report.RunningMiB = mebibytes((running - s.settled(ctx)) / int64(b.Burst))
	b.report.StartsPerSecond, err = b.timeBurst(ctx, s, "second")
	return err
}

func (b *bench) timeBurst(ctx context.Context, s *served, name string) (perSecond float64, err error) {
	began := time.Now()
	burst, err := s.Create(ctx, sandbox.Creation{Name: name, Template: "bench", Count: b.Burst})
	if err != nil {
		return 0, err
	}
	var requests errgroup.Group
	for _, one := range burst {
		requests.Go(func() error { _, err := s.ask(ctx, one.Name, 1); return err })
	}
	err = requests.Wait()
	return rounded(float64(b.Burst) / time.Since(began).Seconds()), err
}

// timeCommands runs a short command in each of many new sandboxes at once. The service and the template have the defaults.
func (b *bench) timeCommands(ctx context.Context, s *served) error {
	fmt.Fprintf(b.Progress, "running a command in %d sandboxes at once\n", b.Sandboxes)
	all, err := s.Create(ctx, sandbox.Creation{Name: "agent", Template: "bench", Count: b.Sandboxes})
	if err != nil {
		return err
	}
	var failed atomic.Int64
	var commands sync.WaitGroup
	began, short := time.Now(), guest.Exec{Process: guest.Process{Command: []string{b.command[0], "-I", "-S", "-c", "print(6 * 7)"}}}
	for _, one := range all {
		commands.Go(func() {
			var answer strings.Builder
			if _, err := s.Exec(ctx, one.Name, short, &answer, io.Discard); err != nil || answer.String() != "42\n" {
				failed.Add(1)
				fmt.Fprintf(b.Progress, "a command answered %q: %v\n", &answer, err)
			}
		})
	}
	commands.Wait()
	b.report.CommandsFailed, b.report.CommandsSeconds = int(failed.Load()), rounded(time.Since(began).Seconds())
	return ctx.Err()
}
