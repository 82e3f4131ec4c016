package gateway

import (
	"cmp"
	"context"
	"maps"
	"time"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/link"
	"allot.sh/allot/internal/sandbox/records"
)

// The gateway's exported methods are what a tenant can do, whichever API it calls. Each checks its own input.

const dropTimeout = 10 * time.Second

// Tenant returns the tenant whose token this is.
func (g *gateway) Tenant(token string) (tenant string, known bool) { return g.tenants.owner(token) }

// Create only writes records: a sandbox costs nothing until it is first woken.
func (g *gateway) Create(ctx context.Context, tenant string, c sandbox.Creation) ([]records.Sandbox, error) {
	if err := c.Check(); err != nil {
		return nil, err
	}
	origin, err := g.origin(ctx, tenant, c)
	if err != nil {
		return nil, err
	}
	now, usual := time.Now(), origin.Template.Expiry
	expiry := sandbox.Expiry{
		Lifetime: cmp.Or(c.Lifetime, usual.Lifetime), OnExpiry: cmp.Or(c.OnExpiry, usual.OnExpiry), MaxUnused: cmp.Or(c.MaxUnused, usual.MaxUnused),
	}
	origin.Tenant, origin.Created, origin.Expiry = tenant, now.UTC().Truncate(time.Second), expiryFrom(now, expiry)
	origin.Env, origin.Metadata = overlay(origin.Env, c.Env), overlay(origin.Metadata, c.Metadata)
	if err := cmp.Or(sandbox.CheckExpiry(expiry), sandbox.CheckEnv(origin.Env), sandbox.CheckMetadata(origin.Metadata)); err != nil {
		return nil, err
	}
	quota := g.quota(tenant)
	if quota.MaxLifetime > 0 {
		deadline := now.Add(time.Duration(quota.MaxLifetime))
		if err := checkDeadline(c.Expiry, now, deadline); err != nil {
			return nil, err
		}
		origin.Deadline = deadline.UTC().Truncate(time.Millisecond)
	}
	var made []records.Sandbox
	for _, name := range c.Names() {
		origin.ID, origin.Name = sandbox.NewID(), name
		made = append(made, origin)
	}
	if err := g.Records.AddSandboxes(ctx, tenant, quota, made); err != nil {
		return nil, err
	}
	return made, nil
}

func overlay(under, over map[string]string) map[string]string {
	both := map[string]string{}
	maps.Copy(both, under)
	maps.Copy(both, over)
	return both
}

// origin returns what new sandboxes start from.
func (g *gateway) origin(ctx context.Context, tenant string, c sandbox.Creation) (records.Sandbox, error) {
	origin := records.Sandbox{State: sandbox.Stored}
	if c.Template != "" {
		t, err := g.Records.Template(ctx, tenant, c.Template)
		origin.Template, origin.Snapshot = t, t.Snapshot
		return origin, err
	}
	if _, err := g.save(ctx, tenant, c.From, sandbox.Running); err != nil {
		return origin, err
	}
	source, err := g.tellLosses(ctx, tenant, c.From) // or the copies would lack what was lost, and never say so
	origin.Template, origin.Snapshot, origin.Env, origin.Metadata = source.Template, source.Snapshot, source.Env, source.Metadata
	if source.Worker != "" { // which has a copy of the snapshot
		origin.State, origin.Worker = sandbox.Local, source.Worker
	}
	return origin, err
}

// Sandbox returns a sandbox's record. It neither wakes the sandbox nor tells of its losses.
func (g *gateway) Sandbox(ctx context.Context, tenant, name string) (records.Sandbox, error) {
	if err := sandbox.CheckName("the name", name); err != nil {
		return records.Sandbox{}, err
	}
	return g.Records.Sandbox(ctx, tenant, name)
}

// List returns up to limit sandboxes that have all of some metadata, by name, from after one.
func (g *gateway) List(ctx context.Context, tenant string, metadata map[string]string, after string, limit int) ([]records.Sandbox, error) {
	if after != "" {
		if err := sandbox.CheckName("after", after); err != nil {
			return nil, err
		}
	}
	if err := sandbox.CheckMetadata(metadata); err != nil {
		return nil, err
	}
	return g.Records.Sandboxes(ctx, tenant, metadata, after, limit)
}

// Delete deletes a sandbox, in any state.
func (g *gateway) Delete(ctx context.Context, tenant, name string) error {
	if err := sandbox.CheckName("the name", name); err != nil {
		return err
	}
	s, err := g.Records.DeleteSandbox(ctx, tenant, name)
	if err == nil && s.Worker != "" {
		ctx, cancel := context.WithTimeout(ctx, dropTimeout)
		defer cancel()
		_ = g.order(ctx, s.Worker, link.DropPath, link.Order{Sandbox: s.ID, Snapshot: s.Snapshot}) // or else its next heartbeat tells it
	}
	return err
}

// Wake makes a sandbox run, and returns its record.
func (g *gateway) Wake(ctx context.Context, tenant, name string) (records.Sandbox, error) {
	s, err := g.Sandbox(ctx, tenant, name)
	if err == nil {
		err = g.wake(ctx, tenant, s)
	}
	if err != nil {
		return s, err
	}
	return g.Sandbox(ctx, tenant, name)
}

// Restart boots a sandbox afresh, with its files, and returns its record.
func (g *gateway) Restart(ctx context.Context, tenant, name string) (records.Sandbox, error) {
	s, err := g.Sandbox(ctx, tenant, name)
	if err == nil {
		err = g.park(context.WithoutCancel(ctx), waiter{tenant: tenant, restarts: true}, s)
	}
	if err != nil {
		return s, err
	}
	return g.Sandbox(ctx, tenant, name)
}

// Suspend steps a sandbox down, and returns its record. A request may already have woken it again.
func (g *gateway) Suspend(ctx context.Context, tenant, name string, to sandbox.State) (records.Sandbox, error) {
	if to != sandbox.Paused && to != sandbox.Local && to != sandbox.Stored {
		return records.Sandbox{}, fault.Invalid.Errorf("to must be paused, local or stored, not %.40q", to)
	}
	return g.save(ctx, tenant, name, to)
}

// save is Suspend, and with the state Running leaves the sandbox as it is once its snapshot is in the store.
func (g *gateway) save(ctx context.Context, tenant, name string, to sandbox.State) (records.Sandbox, error) {
	s, err := g.Sandbox(ctx, tenant, name)
	if err == nil && s.Displaced && to != sandbox.Running { // it is to stay asleep
		err = g.Records.SetDisplaced(ctx, false, s.ID)
	}
	if err != nil || s.State == sandbox.Stored || s.State == sandbox.Local && to != sandbox.Stored {
		return s, err
	}
	if err := g.order(ctx, s.Worker, link.SuspendPath, link.Order{Sandbox: s.ID, To: to, Snapshot: s.Snapshot}); err != nil {
		return s, err
	}
	return g.Sandbox(ctx, tenant, name)
}
