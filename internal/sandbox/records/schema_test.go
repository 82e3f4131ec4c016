package records

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"allot.sh/allot/internal/database"
	"allot.sh/allot/internal/database/databasetest"
	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/link"
)

type rig struct {
	*testing.T
	db       *DB
	template link.Template
	serial   int64
}

func ample(string) sandbox.Quota {
	return sandbox.Quota{Limits: sandbox.Amounts{Sandboxes: 100, Templates: 100, Disk: sandbox.Unlimited, AwakeMemory: sandbox.Unlimited, AwakeGPUs: sandbox.Unlimited}}
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) get(name string) Sandbox {
	r.Helper()
	s, err := r.db.Sandbox(r.Context(), "ada", name)
	r.must(err)
	return s
}

// add records a sandbox whose ID is its name.
func (r *rig) add(name string, s Sandbox) {
	r.Helper()
	s.ID, s.Name, s.Template, s.State = name, name, r.template, sandbox.Stored
	r.must(r.db.AddSandboxes(r.Context(), "ada", ample(""), []Sandbox{s}))
}

func (r *rig) write(name string) link.Write {
	r.serial++
	return link.Write{Sandbox: name, Worker: "w", Serial: r.serial}
}

func (r *rig) claim(name string) {
	r.Helper()
	_, err := r.db.Claim(r.Context(), r.write(name), ample)
	r.must(err)
}

func names(sandboxes []Sandbox) string {
	var names []string
	for _, s := range sandboxes {
		names = append(names, s.Name)
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

// Every part runs on tables that were made in version 1.
func TestRecords(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, location string) {
		r := &rig{T: t}
		old, err := database.Open(location)
		r.must(err)
		r.must(old.Migrate(t.Context(), database.Schema{VersionTable: schema.VersionTable, Steps: [][]string{version1, {
			`INSERT INTO templates VALUES ('t', 'ada', 'agent', '{"name":"agent","id":"t","limits":{"memory":"1Gi"}}')`,
			`INSERT INTO sandboxes VALUES ('o', 'ada', 'old', 1000, 't', 't/o', 'stored', '', 7, 2, 'its worker was lost')`,
		}}}))
		_, err = old.Writer.ExecContext(t.Context(), `UPDATE schema_version SET version = 1`)
		r.must(err)
		old.Close()

		r.db, err = Open(t.Context(), location)
		r.must(err)
		defer r.db.Close()
		s := r.get("old")
		if s.Snapshot != "t/o" || s.Created.Unix() != 1000 || s.Losses != 2 || s.Told != 2 || s.Expiry != (Expiry{}) || !s.Deadline.IsZero() {
			t.Fatalf("version 1 gives %+v", s)
		}
		r.template = s.Template
		r.must(r.db.Join(t.Context(), link.Worker{ID: "w"}, time.Hour))
		r.checkMetadata()
		r.checkExpiry()
		r.checkQuotas(location)
		r.checkDisplaced()
		r.checkLosses()
	})
}

func (r *rig) checkMetadata() {
	r.add("m1", Sandbox{Metadata: map[string]string{"user": "a", `$.x"%`: "é"}, Env: map[string]string{"KEY": "secret"}})
	r.add("m2", Sandbox{Metadata: map[string]string{"user": "a", "task": "1"}})
	for want, filter := range map[string]map[string]string{
		"m1 m2 old": nil, "m1 m2": {"user": "a"}, "m1": {`$.x"%`: "é"}, "m2": {"user": "a", "task": "1"}, "": {"user": "A"},
	} {
		if found, err := r.db.Sandboxes(r.Context(), "ada", filter, "", 10); err != nil || names(found) != want {
			r.Errorf("%v finds %q, want %q: %v", filter, names(found), want, err)
		}
	}
	if env := r.get("m1").Env; env["KEY"] != "secret" {
		r.Errorf("the variables are %v", env)
	}
}

func (r *rig) checkExpiry() {
	now := time.Now()
	after := func(hours int) time.Time { return now.Add(time.Duration(hours) * time.Hour) }
	r.add("short", Sandbox{Expiry: Expiry{Expires: after(1), OnExpiry: sandbox.Delete}})
	r.add("renewed", Sandbox{Expiry: Expiry{Expires: after(1), OnExpiry: sandbox.Delete}})
	r.add("sleeper", Sandbox{Expiry: Expiry{Expires: after(1), OnExpiry: sandbox.Suspend}, Deadline: after(5)})
	r.add("unused", Sandbox{Expiry: Expiry{MaxUnused: 3 * time.Hour}})
	r.add("busy", Sandbox{Expiry: Expiry{MaxUnused: 3 * time.Hour}})
	r.claim("busy")
	r.must(r.db.SetExpiry(r.Context(), r.get("renewed"), Expiry{}))
	if due, err := r.db.DueToSuspend(r.Context(), after(2), 10); err != nil || names(due) != "sleeper" {
		r.Errorf("%q are due to be suspended: %v", names(due), err)
	}
	for i, want := range []string{"", "short", "unused", "sleeper", ""} {
		if deleted, err := r.db.DeleteExpired(r.Context(), after(2*i)); err != nil || names(deleted) != want {
			r.Errorf("after %d hours %q are deleted, want %q: %v", 2*i, names(deleted), want, err)
		}
	}
}

// Two gateways race for each of a tenant's quotas.
func (r *rig) checkQuotas(location string) {
	ctx := r.Context()
	other, err := Open(ctx, location)
	r.must(err)
	defer other.Close()
	race := func(want int64, refusal fault.Code, try func(db *DB, id string) error) {
		var won atomic.Int64
		var racers sync.WaitGroup
		for i := range 16 {
			racers.Go(func() {
				if err := try([]*DB{r.db, other}[i%2], fmt.Sprint("q", i)); err == nil {
					won.Add(1)
				} else if code := fault.CodeOf(err); code != refusal && code != fault.Elsewhere {
					r.Error(err)
				}
			})
		}
		if racers.Wait(); won.Load() != want {
			r.Errorf("%d were let in, want %d", won.Load(), want)
		}
	}
	quota := ample("bob")
	quota.Limits.Templates, quota.Limits.Sandboxes, quota.Limits.AwakeMemory = 3, 9, 2<<30
	race(3, fault.OverQuota, func(db *DB, id string) error {
		t := r.template
		t.ID, t.Name = id, id
		return db.AddTemplate(ctx, "bob", quota, t)
	})
	race(9, fault.OverQuota, func(db *DB, id string) error {
		return db.AddSandboxes(ctx, "bob", quota, []Sandbox{{ID: id, Name: id, Template: r.template, State: sandbox.Stored}})
	})
	race(2, fault.Full, func(db *DB, id string) error {
		_, err := db.Claim(ctx, link.Write{Sandbox: id, Worker: "w", Serial: 1}, func(string) sandbox.Quota { return quota })
		return err
	})
	want := sandbox.Amounts{Templates: 3, Sandboxes: 9, Disk: 9 * 4 << 30, AwakeMemory: 2 << 30}
	if used, err := r.db.Used(ctx, "bob"); err != nil || used != want {
		r.Errorf("bob uses %+v: %v", used, err)
	}
}

func (r *rig) checkDisplaced() {
	ctx := r.Context()
	for name, states := range map[string][]sandbox.State{"cut-short": {sandbox.Local}, "done": {sandbox.Paused, sandbox.Local}, "spared": nil} {
		r.add(name, Sandbox{})
		r.claim(name)
		r.must(r.db.SetDisplaced(ctx, true, name))
		for _, state := range states {
			r.must(r.db.Report(ctx, link.Report{Write: r.write(name), State: state}))
		}
	}
	if found, err := r.db.Displaced(ctx, -time.Hour, 10); err != nil || names(found) != "cut-short" || !found[0].Displaced {
		r.Errorf("%q are displaced: %v", names(found), err)
	}
	runs, err := r.db.Runs(ctx)
	r.must(err)
	if i := slices.IndexFunc(runs, func(run Run) bool { return run.ID == "spared" }); i < 0 || runs[i].Room.Memory != 1<<30 || runs[i].Age > time.Hour {
		r.Errorf("these run: %+v", runs)
	}
}

func (r *rig) checkLosses() {
	lose := func(cause string) {
		r.must(r.db.Report(r.Context(), link.Report{Write: r.write("l"), State: sandbox.Running, Loss: cause}))
	}
	tell := func(s Sandbox) bool {
		mine, err := r.db.Tell(r.Context(), s)
		r.must(err)
		return mine
	}
	r.add("l", Sandbox{})
	r.claim("l")
	lose("first")
	outdated := r.get("l")
	lose("")
	lose("second\x00\xff")
	lose("second\x00\xff")
	s := r.get("l")
	if got := fmt.Sprintln(s.Losses, s.UntoldCauses(), tell(outdated), tell(s), tell(s)); got != "3 first; then second ? false true false\n" {
		r.Errorf("got %s", got)
	}
	for i := range 10 {
		lose(strings.Repeat(fmt.Sprint(i), 100_000))
	}
	r.must(r.db.Reap(r.Context(), "w"))
	s = r.get("l")
	if got := s.UntoldCauses(); s.Losses-s.Told != 11 || len(got) > 5000 || got[0] != '0' || !strings.HasSuffix(got, "; then "+workerLost) {
		r.Errorf("%d losses are told as %s", s.Losses-s.Told, got)
	}
}
