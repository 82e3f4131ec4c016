package sandboxtest

import (
	"time"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/link"
	"allot.sh/allot/internal/sandbox/records"
)

// CheckClaims checks, in the rig's database, the rules by which one worker at most holds a sandbox.
func (r *Rig) CheckClaims() {
	ctx, db := r.Context(), r.DB
	quota := sandbox.Quota{Limits: sandbox.Amounts{Sandboxes: 1, Templates: 1, Disk: sandbox.Unlimited, AwakeMemory: sandbox.Unlimited}}
	template := link.Template{ID: "t", Template: Template("t")}
	r.Must(db.AddTemplate(ctx, "eve", quota, template))
	r.Must(db.AddSandboxes(ctx, "eve", quota, []records.Sandbox{{ID: "s", Name: "s", Template: template, Snapshot: "t/boot", State: sandbox.Stored}}))
	claim := func(worker string, serial int64) error {
		_, err := db.Claim(ctx, link.Write{Sandbox: "s", Worker: worker, Serial: serial}, func(string) sandbox.Quota { return quota })
		return err
	}
	report := func(worker string, serial int64, state sandbox.State, snapshot string) error {
		return db.Report(ctx, link.Report{Write: link.Write{Sandbox: "s", Worker: worker, Serial: serial}, State: state, Snapshot: snapshot})
	}
	refused := func(err error) { r.Helper(); r.Refused(err, fault.Elsewhere, "") }

	refused(claim("unknown", 1))
	workers, won := []string{"a", "b", "c", "d"}, make(chan string)
	for _, id := range workers {
		r.Must(db.Join(ctx, link.Worker{ID: id}, time.Hour))
	}
	for _, id := range workers {
		go func() {
			if claim(id, 5) != nil {
				id = ""
			}
			won <- id
		}()
	}
	holder := <-won + <-won + <-won + <-won
	if len(holder) != 1 {
		r.Fatalf("the claim went to %q", holder)
	}
	r.Must(db.Join(ctx, link.Worker{ID: "next"}, -time.Hour))
	refused(report(holder, 4, sandbox.Stored, "t/late"))
	r.Must(report(holder, 6, sandbox.Saving, ""))
	refused(claim("next", 1))
	r.Must(report(holder, 7, sandbox.Local, "t/kept"))
	r.Must(claim("next", 1))
	refused(report(holder, 8, sandbox.Local, "t/stale"))

	r.Must(db.Reap(ctx, ""))
	refused(report("next", 2, sandbox.Local, "t/stale"))
	_, err := db.Renew(ctx, link.Heartbeat{Worker: link.Worker{ID: "next"}}, time.Hour)
	r.Refused(err, fault.NotFound, "lease has ended")
	deleted, err := db.Renew(ctx, link.Heartbeat{Worker: link.Worker{ID: holder}, Holds: []string{"s", "gone", "t"}}, time.Hour)
	r.Must(err)
	if s, err := db.Sandbox(ctx, "eve", "s"); s.State != sandbox.Stored || s.Snapshot != "t/kept" || s.Losses != 1 || len(deleted) != 1 || deleted[0] != "gone" {
		r.Fatalf("got %+v, with %v deleted: %v", s, deleted, err)
	}
}
