package gateway

import (
	"cmp"
	"context"
	"sync"
	"time"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/records"
)

// maxExpiring bounds the sandboxes that one gateway suspends at once because their lifetimes are over.
const maxExpiring = 64

// SetExpiry replaces a sandbox's expiry, and returns its record.
func (g *gateway) SetExpiry(ctx context.Context, tenant, name string, e sandbox.Expiry) (records.Sandbox, error) {
	s, err := g.Sandbox(ctx, tenant, name)
	if err != nil {
		return s, err
	}
	now := time.Now()
	if err := cmp.Or(sandbox.CheckExpiry(e), checkDeadline(e, now, s.Deadline)); err != nil {
		return s, err
	}
	s.Expiry = expiryFrom(now, e)
	return s, g.Records.SetExpiry(ctx, s, s.Expiry)
}

// checkDeadline refuses a lifetime that the operator's maximum would cut short.
func checkDeadline(e sandbox.Expiry, now, deadline time.Time) error {
	if left := deadline.Sub(now); !deadline.IsZero() && time.Duration(e.Lifetime) > left {
		return fault.OverQuota.Errorf("the operator's maximum lifetime has the sandbox deleted in %s: ask for no longer a lifetime than that", left.Truncate(time.Second))
	}
	return nil
}

// expiryFrom starts an expiry's clock.
func expiryFrom(now time.Time, e sandbox.Expiry) records.Expiry {
	started := records.Expiry{MaxUnused: time.Duration(e.MaxUnused)}
	if e.MaxUnused > 0 {
		started.MaxUnused = max(started.MaxUnused, time.Millisecond) // the least that the records tell from none
	}
	if e.Lifetime > 0 {
		started.Expires = now.Add(time.Duration(e.Lifetime)).UTC().Truncate(time.Millisecond)
		started.OnExpiry = cmp.Or(e.OnExpiry, sandbox.Delete)
	}
	return started
}

// deleteExpired leaves it to their next heartbeats to tell the workers.
func (g *gateway) deleteExpired(ctx context.Context) error {
	deleted, err := g.Records.DeleteExpired(ctx, time.Now())
	for _, s := range deleted {
		g.Log.Info("a sandbox has expired, and is deleted", "tenant", s.Tenant, "sandbox", s.Name)
	}
	return err
}

// expirySuspender returns a chore that starts the suspensions that are due, so that a slow one holds up no other.
// A lifetime stays in the records until its suspension is done, so one that fails is tried again.
func (g *gateway) expirySuspender(chores *sync.WaitGroup) func(context.Context) error {
	var underWay sync.Map // by ID
	return func(ctx context.Context) error {
		due, err := g.Records.DueToSuspend(ctx, time.Now(), maxExpiring)
		for _, s := range due {
			if _, begun := underWay.LoadOrStore(s.ID, true); begun {
				continue
			}
			chores.Go(func() {
				defer underWay.Delete(s.ID)
				if err := g.suspendExpired(ctx, s); err != nil && ctx.Err() == nil {
					g.Log.Warn("cannot suspend a sandbox that has expired", "tenant", s.Tenant, "sandbox", s.Name, "error", err)
				}
			})
		}
		return err
	}
}

func (g *gateway) suspendExpired(ctx context.Context, due records.Sandbox) error {
	// Its lifetime may have ended, or been renewed, since it was found.
	s, err := g.Records.Sandbox(ctx, due.Tenant, due.Name)
	if fault.CodeOf(err) == fault.NotFound || err == nil && (s.ID != due.ID || !s.Expires.Equal(due.Expires)) {
		return nil
	}
	if err == nil {
		_, err = g.Suspend(ctx, s.Tenant, s.Name, sandbox.Local)
	}
	if err != nil {
		return err
	}
	return g.Records.EndLifetime(ctx, s)
}
