package gateway

import (
	"context"
	"iter"
	"slices"
	"sync"
	"time"

	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/link"
	"allot.sh/allot/internal/sandbox/records"
)

// maxReturns bounds the displaced sandboxes that one round tries to wake.
const maxReturns = 8

// waiter is who asks for room.
type waiter struct {
	tenant string
	since  time.Time
	// returns is set for a sandbox that was displaced and has had no request since. It displaces no other.
	returns bool
	// restarts is set for a sandbox that is to be booted afresh, with its files.
	restarts bool
}

// attempts yields the workers to ask for room, until the caller has found some: each in turn for what it
// can spare, and then again with the sandboxes that it may displace. If none will do, a build may have to end.
func (g *gateway) attempts(ctx context.Context, w waiter, t link.Template, choices []member) iter.Seq2[member, []string] {
	return func(yield func(member, []string) bool) {
		for _, m := range choices {
			if !yield(m, nil) {
				return
			}
		}
		if !w.returns {
			g.displace(ctx, w, t, choices, yield)
		}
	}
}

// displace stops at the first worker for which goesOn returns false.
func (g *gateway) displace(ctx context.Context, w waiter, t link.Template, choices []member, goesOn func(member, []string) bool) {
	c, err := g.contest(ctx, w, t)
	if err != nil {
		return // the next try meets the same error as it reads the record
	}
	var builds []hold
	for _, m := range choices {
		var ids []string
		for _, loser := range c.losers(m.ID) {
			if loser.abort != nil {
				builds = append(builds, loser)
			} else {
				ids = append(ids, loser.ID)
			}
		}
		if ids != nil && !goesOn(m, ids) {
			_ = g.Records.SetDisplaced(ctx, true, ids...) // or else they sleep until their next request
			return
		}
	}
	if builds != nil {
		builds[0].abort()
	}
}

func (g *gateway) contest(ctx context.Context, w waiter, t link.Template) (contest, error) {
	runs, err := g.Records.Runs(ctx)
	c := contest{tenant: w.tenant, need: t.Need(), waited: time.Since(w.since), minAwake: g.MinAwake}
	for _, run := range runs {
		c.holds = append(c.holds, hold{Run: run})
	}
	pool := g.fleet.pool(t.Pool)
	for _, total := range pool {
		c.total = c.total.Plus(1, total)
	}
	c.holds = slices.DeleteFunc(append(c.holds, g.builds.holds()...), func(h hold) bool {
		_, inPool := pool[h.Worker]
		return !inPool
	})
	return c, err
}

// wakeDisplaced lets displaced sandboxes carry on with their work, in room that nobody waits for.
func (g *gateway) wakeDisplaced(ctx context.Context) error {
	displaced, err := g.Records.Displaced(ctx, g.MinAwake, maxReturns)
	for _, s := range displaced {
		if !g.line(s.Template.Pool).empty() {
			continue
		}
		finish, failure := g.admit(ctx, waiter{tenant: s.Tenant, returns: true}, s.Name)
		if failure == nil {
			err = finish()
		}
	}
	return err
}

var errBuildDisplaced = fault.Full.Errorf("the build was ended, since it held more than the tenant's share of the pool " +
	"while another tenant waited: try again later, or with lower limits")

// builds are those that this gateway has under way.
type builds struct {
	mu   sync.Mutex
	list []*build
}

type build struct {
	hold
	began time.Time
}

// begin notes a build until end is called. Its context ends with errBuildDisplaced if it must give way.
func (b *builds) begin(ctx context.Context, tenant, worker string, t link.Template) (_ context.Context, end func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	run := records.Run{ID: t.ID, Tenant: tenant, Worker: worker, Room: t.Need()}
	begun := &build{hold{run, func() { cancel(errBuildDisplaced) }}, time.Now()}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.list = append(b.list, begun)
	return ctx, func() {
		cancel(nil)
		b.mu.Lock()
		defer b.mu.Unlock()
		b.list = slices.DeleteFunc(b.list, func(other *build) bool { return other == begun })
	}
}

func (b *builds) holds() (holds []hold) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, under := range b.list {
		under.Age = time.Since(under.began)
		holds = append(holds, under.hold)
	}
	return holds
}
