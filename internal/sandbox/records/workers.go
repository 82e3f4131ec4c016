package records

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"time"

	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/link"
)

// Join records a new worker.
func (db *DB) Join(ctx context.Context, w link.Worker, lease time.Duration) error {
	return change(ctx, db.sql.Writer, nil, `INSERT INTO workers VALUES ($1, $2, `+db.now+` + $3)`, w.ID, body(w), lease.Milliseconds())
}

// Renew extends a worker's lease, and returns what it holds that has been deleted.
// The error is NotFound if the worker has been given up.
func (db *DB) Renew(ctx context.Context, beat link.Heartbeat, lease time.Duration) (deleted []string, err error) {
	id := beat.Worker.ID
	err = db.transact(ctx, func(tx *sql.Tx) error {
		for _, snapshot := range beat.Evicted {
			err := change(ctx, tx, nil, `UPDATE sandboxes SET state = 'stored', worker = '' WHERE worker = $1 AND snapshot = $2 AND state = 'local'`, id, snapshot)
			if err != nil {
				return err
			}
		}
		return change(ctx, tx, fault.NotFound.Errorf("the worker's lease has ended"),
			`UPDATE workers SET body = $2, expires = `+db.now+` + $3 WHERE id = $1`, id, body(beat.Worker), lease.Milliseconds())
	})
	if err != nil {
		return nil, err
	}
	for ids := range slices.Chunk(beat.Holds, 500) {
		var marks []string
		var args []any
		for i, id := range ids {
			marks, args = append(marks, fmt.Sprint("$", i+1)), append(args, id)
		}
		among := ` WHERE id IN (` + strings.Join(marks, ",") + `)`
		found, err := query(ctx, db.sql.Reader, scanText, `SELECT id FROM sandboxes`+among+` UNION ALL SELECT id FROM templates`+among, args...)
		if err != nil {
			return nil, err
		}
		deleted = append(deleted, slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return slices.Contains(found, id) })...)
	}
	return deleted, nil
}

// Workers returns the workers that have not been given up.
func (db *DB) Workers(ctx context.Context) ([]link.Worker, error) {
	return query(ctx, db.sql.Reader, scanJSON[link.Worker], `SELECT body FROM workers`)
}

const workerLost = "its worker was lost, so it went back to its latest snapshot"

// Reap gives up the workers whose leases have run out, and the one that is leaving, if any.
// Their sandboxes go back to the store, each with a loss if it was held.
func (db *DB) Reap(ctx context.Context, leaving string) error {
	return db.transact(ctx, func(tx *sql.Tx) error {
		if err := change(ctx, tx, nil, `DELETE FROM workers WHERE id = $1 OR expires < `+db.now, leaving); err != nil {
			return err
		}
		return change(ctx, tx, nil, `UPDATE sandboxes SET state = 'stored', worker = '', `+lose(held, `'`+workerLost+`'`)+`,
			used = CASE WHEN state = 'running' THEN `+db.now+` ELSE used END
			WHERE worker > '' AND worker NOT IN (SELECT id FROM workers)`)
	})
}
