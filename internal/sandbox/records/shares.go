package records

import (
	"context"
	"database/sql"
	"encoding/json"
	"time"

	"allot.sh/allot/internal/sandbox/link"
)

// Run is a running sandbox's hold on a worker.
type Run struct {
	ID, Tenant, Worker string
	Room               link.Room
	Age                time.Duration // since it woke
}

// Runs returns the running sandboxes of all tenants, the oldest run first.
func (db *DB) Runs(ctx context.Context) ([]Run, error) {
	needs := map[string]link.Room{} // by a template's body
	return query(ctx, db.sql.Reader, func(rows *sql.Rows) (r Run, err error) {
		var age int64
		var body string
		if err := rows.Scan(&r.ID, &r.Tenant, &r.Worker, &age, &body); err != nil {
			return r, err
		}
		if _, known := needs[body]; !known {
			var t link.Template
			err = json.Unmarshal([]byte(body), &t)
			needs[body] = t.Need()
		}
		r.Room, r.Age = needs[body], time.Duration(age)*time.Millisecond
		return r, err
	}, `SELECT s.id, s.tenant, s.worker, `+db.now+` - s.woke, t.body
		FROM sandboxes s JOIN templates t ON t.id = s.template WHERE s.state = 'running' ORDER BY s.woke, s.id`)
}

// SetDisplaced notes whether sandboxes have work that a suspension cuts short, and so should wake again when there is room.
// Waking and pausing also clear that.
func (db *DB) SetDisplaced(ctx context.Context, displaced bool, ids ...string) error {
	flag := 0
	if displaced {
		flag = 1
	}
	return db.transact(ctx, func(tx *sql.Tx) error {
		for _, id := range ids {
			if err := change(ctx, tx, nil, `UPDATE sandboxes SET displaced = $2 WHERE id = $1`, id, flag); err != nil {
				return err
			}
		}
		return nil
	})
}

// Displaced returns some of the displaced sandboxes that have been asleep for a time.
// They are drawn by lot, so that those for which there is never room hold up no other.
func (db *DB) Displaced(ctx context.Context, asleep time.Duration, limit int) ([]Sandbox, error) {
	return query(ctx, db.sql.Reader, scanSandbox,
		selectSandboxes+`s.displaced = 1 AND s.used <= `+db.now+` - $1 AND NOT `+awake+` ORDER BY random() LIMIT $2`, asleep.Milliseconds(), limit)
}
