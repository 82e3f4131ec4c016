package records

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"time"

	"allot.sh/allot/internal/database"
	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/link"
)

// held is sandbox.State.Held in SQL.
const held = `state IN ('running', 'paused', 'saving')`

const selectSandboxes = `SELECT s.id, s.tenant, s.name, s.created, s.snapshot, s.state, s.worker, s.losses, s.last_loss, s.told, s.untold,
	s.env, s.metadata, s.expires, s.on_expiry, s.max_unused, s.deadline, s.displaced = 1, s.e2b, t.body
	FROM sandboxes s JOIN templates t ON t.id = s.template WHERE `

// Sandbox is the record of a sandbox.
type Sandbox struct {
	ID, Tenant, Name string
	Created          time.Time
	Template         link.Template
	Snapshot         string // its latest in the store
	State            sandbox.State
	Worker           string // an ID; empty in the state Stored
	// Env may hold secrets, and is never shown.
	Env, Metadata map[string]string
	Expiry
	Deadline  time.Time // when it is deleted whatever its expiry; zero for never
	Displaced bool      // see SetDisplaced
	E2B       *E2B      // nil unless it was made through E2B's API
	// Told is how many of the losses its user has been told of.
	Losses, Told int
	LastLoss     string
	untold       string
}

func scanSandbox(rows *sql.Rows) (s Sandbox, err error) {
	var created, expires, maxUnused, deadline int64
	var env, metadata, e2b, template []byte
	err = rows.Scan(&s.ID, &s.Tenant, &s.Name, &created, &s.Snapshot, &s.State, &s.Worker, &s.Losses, &s.LastLoss, &s.Told, &s.untold,
		&env, &metadata, &expires, &s.OnExpiry, &maxUnused, &deadline, &s.Displaced, &e2b, &template)
	if err != nil {
		return s, err
	}
	s.Created, s.Expires, s.Deadline = time.Unix(created, 0).UTC(), fromMillis(expires), fromMillis(deadline)
	s.MaxUnused = time.Duration(maxUnused) * time.Millisecond
	return s, errors.Join(json.Unmarshal(env, &s.Env), json.Unmarshal(metadata, &s.Metadata),
		json.Unmarshal(e2b, &s.E2B), json.Unmarshal(template, &s.Template))
}

// object encodes variables or metadata.
func object(pairs map[string]string) string {
	if pairs == nil {
		return "{}"
	}
	return body(pairs)
}

// AddSandboxes records all of the sandboxes, which no worker holds, or none. They have one template.
func (db *DB) AddSandboxes(ctx context.Context, tenant string, quota sandbox.Quota, sandboxes []Sandbox) error {
	return db.forTenant(ctx, tenant, func(tx *sql.Tx) error {
		used, err := addUp(ctx, tx, `s.tenant = $1`, tenant)
		if err := cmp.Or(err, quota.Check(used, ToKeep(sandboxes[0].Template, int64(len(sandboxes))))); err != nil {
			return err
		}
		for _, s := range sandboxes {
			err := change(ctx, tx, taken("sandbox", s.Name),
				`INSERT INTO sandboxes (id, tenant, name, created, template, snapshot, state, worker,
				env, metadata, expires, on_expiry, max_unused, deadline, used)
				VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, `+db.now+`) ON CONFLICT DO NOTHING`,
				s.ID, tenant, s.Name, s.Created.Unix(), s.Template.ID, s.Snapshot, string(s.State), s.Worker,
				object(s.Env), object(s.Metadata), toMillis(s.Expires), string(s.OnExpiry), s.MaxUnused.Milliseconds(), toMillis(s.Deadline))
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// Sandbox returns a tenant's sandbox.
func (db *DB) Sandbox(ctx context.Context, tenant, name string) (Sandbox, error) {
	found, err := query(ctx, db.sql.Reader, scanSandbox, selectSandboxes+`s.tenant = $1 AND s.name = $2`, tenant, name)
	return only(found, err, "sandbox", name)
}

// Sandboxes returns a tenant's sandboxes that have all of some metadata, by name, from after one.
func (db *DB) Sandboxes(ctx context.Context, tenant string, metadata map[string]string, after string, limit int) ([]Sandbox, error) {
	return query(ctx, db.sql.Reader, scanSandbox,
		selectSandboxes+`s.tenant = $1 AND s.name > $2 AND `+db.hasMetadata("$4")+` ORDER BY s.name LIMIT $3`, tenant, after, limit, object(metadata))
}

// hasMetadata is the SQL for whether a sandbox has all the metadata that a parameter holds.
func (db *DB) hasMetadata(parameter string) string {
	if db.sql.Postgres {
		return `s.metadata::jsonb @> ` + parameter + `::text::jsonb`
	}
	return `NOT EXISTS (SELECT key, value FROM json_each(` + parameter + `) EXCEPT SELECT key, value FROM json_each(s.metadata))`
}

// DeleteSandbox deletes a sandbox, and returns the ID, tenant, name, worker and snapshot that it had.
func (db *DB) DeleteSandbox(ctx context.Context, tenant, name string) (Sandbox, error) {
	found, err := query(ctx, db.sql.Writer, scanDeleted, `DELETE FROM sandboxes WHERE tenant = $1 AND name = $2`+returningDeleted, tenant, name)
	return only(found, err, "sandbox", name)
}

var errNotYours = fault.Elsewhere.Errorf("the sandbox is not this worker's to run")

// Claim gives a sandbox to a live worker, unless another holds it.
// The error is Full if its tenant has as much awake as its quota allows.
func (db *DB) Claim(ctx context.Context, w link.Write, quotaOf func(tenant string) sandbox.Quota) (grant link.Grant, err error) {
	found, err := query(ctx, db.sql.Reader, scanSandbox, selectSandboxes+`s.id = $1`, w.Sandbox)
	if len(found) == 0 {
		return grant, cmp.Or(err, errNotYours)
	}
	s, quota := found[0], quotaOf(found[0].Tenant)
	if !quota.BoundsAwake() {
		return db.claim(ctx, db.sql.Writer, w)
	}
	err = db.forTenant(ctx, s.Tenant, func(tx *sql.Tx) error {
		used, err := addUpAwake(ctx, tx, s.Tenant, s.ID)
		if err != nil {
			return err
		}
		if err := quota.Check(used, ToWake(s.Template)); err != nil {
			return fault.Full.Errorf("%v", err)
		}
		grant, err = db.claim(ctx, tx, w)
		return err
	})
	return grant, err
}

func (db *DB) claim(ctx context.Context, on database.Querier, w link.Write) (link.Grant, error) {
	grants, err := query(ctx, on, func(rows *sql.Rows) (g link.Grant, err error) {
		err = rows.Scan(&g.Name, &g.Snapshot, &g.Losses)
		return g, err
	}, `UPDATE sandboxes SET state = 'running', worker = $2, serial = $3, woke = `+db.now+`, used = `+db.now+`, displaced = 0
		WHERE id = $1 AND (worker = $2 AND serial < $3 OR worker <> $2 AND NOT `+held+`)
		AND EXISTS (SELECT 1 FROM workers WHERE id = $2) RETURNING name, snapshot, losses`, w.Sandbox, w.Worker, w.Serial)
	if err != nil {
		return link.Grant{}, err
	}
	if len(grants) == 0 {
		return link.Grant{}, errNotYours
	}
	return grants[0], nil
}

// Report records what the worker that holds a sandbox says of it.
func (db *DB) Report(ctx context.Context, r link.Report) error {
	worker := r.Worker
	if r.State == sandbox.Stored {
		worker = ""
	}
	return change(ctx, db.sql.Writer, errNotYours, `UPDATE sandboxes SET serial = $3, state = $4, worker = $5,
		snapshot = coalesce(nullif($6, ''), snapshot), `+lose(`$7 <> ''`, `$7`)+`,
		used = CASE WHEN state = 'running' OR $4 = 'running' THEN `+db.now+` ELSE used END,
		displaced = CASE WHEN $4 = 'paused' THEN 0 ELSE displaced END
		WHERE id = $1 AND worker = $2 AND serial < $3 AND `+held,
		r.Sandbox, r.Worker, r.Serial, string(r.State), worker, r.Snapshot, storable(r.Loss))
}
