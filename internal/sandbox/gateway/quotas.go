package gateway

import (
	"context"
	"net/http"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/link"
	"allot.sh/allot/internal/sandbox/records"
)

// The records enforce quotas, as they change. The checks here only refuse early, and make room.

// loadQuotas keeps the quotas as they were if the file is bad.
func (g *gateway) loadQuotas(context.Context) error {
	read, err := readQuotas(g.Quotas)
	if err == nil {
		g.quotas.Store(read)
	}
	return err
}

func (g *gateway) quota(tenant string) sandbox.Quota { return g.quotas.Load().of(tenant) }

func (g *gateway) getQuota(w http.ResponseWriter, r *http.Request, tenant string) error {
	used, err := g.Records.Used(r.Context(), tenant)
	if err == nil {
		fault.WriteJSON(w, http.StatusOK, sandbox.Usage{Quota: g.quota(tenant), Used: used})
	}
	return err
}

// checkTemplateQuota refuses a template that is one too many, or of which not even one sandbox could be kept or woken.
func (g *gateway) checkTemplateQuota(ctx context.Context, tenant string, spec sandbox.Template) error {
	used, err := g.Records.Used(ctx, tenant)
	if err != nil {
		return err
	}
	t := link.Template{Template: spec}
	more := records.ToWake(t)
	more.Templates, more.Disk = 1, records.ToKeep(t, 1).Disk
	return g.quota(tenant).Check(sandbox.Amounts{Templates: used.Templates}, more)
}

// checkAwakeQuota returns Full while a sandbox must wait for others of its tenant to sleep, and has a paused one do so.
func (g *gateway) checkAwakeQuota(ctx context.Context, s records.Sandbox) error {
	quota, more := g.quota(s.Tenant), records.ToWake(s.Template)
	if !quota.BoundsAwake() || s.State.Awake() {
		return nil
	}
	if err := quota.Check(sandbox.Amounts{}, more); err != nil {
		return err // no waiting helps
	}
	used, err := g.Records.Awake(ctx, s.Tenant, s.ID)
	if err != nil {
		return err
	}
	refusal := quota.Check(used, more)
	if refusal == nil {
		return nil
	}
	paused, err := g.Records.Paused(ctx, s.Tenant)
	if err != nil {
		return err
	}
	lacksGPUs := quota.Check(used, sandbox.Amounts{AwakeGPUs: more.AwakeGPUs}) != nil
	for _, idle := range paused {
		if !lacksGPUs || idle.Template.Need().GPUs > 0 {
			// Not waited for, since others wait for their turn. If it fails, the next try begins it again.
			g.suspensions.DoChan(idle.ID, func() (any, error) {
				return g.Suspend(context.WithoutCancel(ctx), idle.Tenant, idle.Name, sandbox.Local)
			})
			break
		}
	}
	return fault.Full.Errorf("%v", refusal)
}
