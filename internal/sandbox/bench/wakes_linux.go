package bench

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"allot.sh/allot/internal/sandbox"
)

// timeWakes takes the kinds in turn, so that a change in the machine's load touches them all alike.
func (b *bench) timeWakes(ctx context.Context, s *served, p *plain) error {
	fmt.Fprintf(b.Progress, "timing %d wake-ups of each kind\n", b.Wakes)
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
	return nil
}

// timeIdleWakes leaves sandboxes alone, with the default steps of sleep. It calls meanwhile once they have all been saved.
func (b *bench) timeIdleWakes(ctx context.Context, s *served, p *plain, meanwhile func() error) error {
	fmt.Fprintf(b.Progress, "leaving %d sandboxes idle for %v\n", b.Wakes, b.Idle)
	all, err := s.Create(ctx, sandbox.Creation{Name: "idler", Template: "bench", Count: b.Wakes})
	if err != nil {
		return err
	}
	for _, one := range all {
		if _, err := s.ask(ctx, one.Name, 1); err != nil {
			return err
		}
	}
	end := time.Now().Add(b.Idle)
	for _, one := range all {
		for one.State = sandbox.Running; one.State.Held() && time.Now().Before(end); {
			time.Sleep(settle / 10)
			if one, err = s.Sandbox(ctx, one.Name); err != nil {
				return err
			}
		}
	}
	if err := meanwhile(); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
	case <-time.After(time.Until(end)):
	}
	var wakes, plain []time.Duration
	for _, one := range all {
		time.Sleep(settle)
		woke, wakeErr := s.ask(ctx, one.Name, 2)
		time.Sleep(settle)
		restored, err := p.restore(ctx)
		if err := cmp.Or(wakeErr, err); err != nil {
			return err
		}
		wakes, plain = append(wakes, woke), append(plain, restored)
	}
	b.report.IdleWakeP50, b.report.IdleWakeP95, b.report.IdlePlainP50 = percentile(wakes, 50), percentile(wakes, 95), percentile(plain, 50)
	return nil
}
