package gateway

import (
	"context"
	"time"

	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/link"
	"allot.sh/allot/internal/sandbox/records"
)

// admitTimeout bounds a worker's answer to whether it has room, for others wait behind the question.
const admitTimeout = 20 * time.Second

// wake makes a sandbox run. A caller that leaves does not stop that, since others may share it.
func (g *gateway) wake(ctx context.Context, tenant string, s records.Sandbox) error {
	done := g.wakeUps.DoChan(s.ID, func() (any, error) { return nil, g.park(context.WithoutCancel(ctx), waiter{tenant: tenant}, s) })
	select {
	case <-ctx.Done():
		return ctx.Err()
	case result := <-done:
		return result.Err
	}
}

// park waits for room, and wakes the sandbox.
func (g *gateway) park(ctx context.Context, w waiter, s records.Sandbox) error {
	var finish func() error
	w.since = time.Now()
	try := func() (err error) {
		finish, err = g.admit(ctx, w, s.Name)
		return err
	}
	class := s.Template.ID
	if s.State.Held() {
		class += s.Worker // it can go nowhere else
	}
	// One that is awake has its room, unless it is just losing it.
	if !s.State.Awake() || try() != nil {
		if err := g.line(s.Template.Pool).enter(ctx, w.tenant, class, try); err != nil {
			return err
		}
	}
	return finish()
}

// admit finds a worker that takes the sandbox, and returns a function that waits until it runs.
// The error is Full whenever waiting may help.
func (g *gateway) admit(ctx context.Context, w waiter, name string) (finish func() error, err error) {
	s, err := g.Records.Sandbox(ctx, w.tenant, name)
	if err != nil {
		return nil, err
	}
	if w.returns && !s.Displaced { // its user has just suspended it, or it has woken
		return func() error { return nil }, nil
	}
	if err := g.checkAwakeQuota(ctx, s); err != nil {
		return nil, err
	}
	var choices []member
	if s.State.Held() {
		m, err := g.member(ctx, s.Worker)
		if err != nil {
			return nil, fault.Full.Errorf("%v", err)
		}
		choices = []member{m}
	} else if choices, err = g.fleet.choices(s.Template, s.ID, s.Snapshot, s.Worker); err != nil {
		return nil, err
	}
	for m, displace := range g.attempts(ctx, w, s.Template, choices) {
		finish, err = g.ask(ctx, m, link.Order{Sandbox: s.ID, Template: s.Template, Snapshot: s.Snapshot, Afresh: w.restarts, Displace: displace})
		if code := fault.CodeOf(err); code == fault.Elsewhere {
			break // another was quicker: read the record again
		} else if code != fault.Full && code != fault.Unavailable {
			return finish, err
		}
	}
	return nil, fault.Full.Errorf("no worker can take the sandbox now: %v", err)
}

func (g *gateway) ask(ctx context.Context, m member, order link.Order) (finish func() error, err error) {
	ctx, cancel := m.bound(ctx)
	impatience := time.AfterFunc(admitTimeout, cancel)
	rest, err := g.workers.Begin(ctx, m.Address, link.WakePath, order)
	if impatience.Stop(); err != nil {
		cancel()
		return nil, err
	}
	return func() error {
		defer cancel()
		var outcome link.Outcome
		if err := rest(&outcome); err != nil || outcome.Error == nil {
			return err
		}
		return outcome.Error
	}, nil
}

// member returns a worker, which may have joined only just now.
func (g *gateway) member(ctx context.Context, id string) (member, error) {
	if m, known := g.fleet.get(id); known {
		return m, nil
	}
	err := g.fleet.refresh(ctx, g.Records)
	m, known := g.fleet.get(id)
	if err == nil && !known {
		err = fault.Unavailable.Errorf("the sandbox's worker has gone")
	}
	return m, err
}

// order tells a worker to do something, and waits until it has.
func (g *gateway) order(ctx context.Context, worker, path string, order link.Order) error {
	m, err := g.member(ctx, worker)
	if err != nil {
		return err
	}
	ctx, cancel := m.bound(ctx)
	defer cancel()
	err = g.workers.Call(ctx, m.Address, path, order, nil)
	if fault.CodeOf(err) == fault.Elsewhere {
		return fault.Unavailable.Errorf("%v", err)
	}
	return err
}
