package records

import (
	"context"
	"database/sql"
	"time"

	"allot.sh/allot/internal/sandbox"
)

// Expiry is when a sandbox ends by itself.
type Expiry struct {
	Expires   time.Time // zero for never, and then OnExpiry is empty
	OnExpiry  sandbox.Ending
	MaxUnused time.Duration
}

func toMillis(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}

func fromMillis(millis int64) time.Time {
	if millis == 0 {
		return time.Time{}
	}
	return time.UnixMilli(millis).UTC()
}

// SetExpiry replaces a sandbox's expiry. That counts as a use, so that MaxUnused starts afresh.
func (db *DB) SetExpiry(ctx context.Context, s Sandbox, e Expiry) error {
	return change(ctx, db.sql.Writer, missing("sandbox", s.Name),
		`UPDATE sandboxes SET expires = $2, on_expiry = $3, max_unused = $4, used = `+db.now+` WHERE id = $1`,
		s.ID, toMillis(e.Expires), string(e.OnExpiry), e.MaxUnused.Milliseconds())
}

// DeleteExpired deletes the sandboxes whose time is up, and returns them as DeleteSandbox does.
func (db *DB) DeleteExpired(ctx context.Context, now time.Time) (deleted []Sandbox, err error) {
	for _, due := range []string{
		`expires > 0 AND expires <= $1 AND on_expiry = 'delete'`,
		`max_unused > 0 AND used + max_unused <= $1 AND state <> 'running'`,
		`deadline > 0 AND deadline <= $1`,
	} {
		found, err := query(ctx, db.sql.Writer, scanDeleted, `DELETE FROM sandboxes WHERE `+due+returningDeleted, now.UnixMilli())
		if deleted = append(deleted, found...); err != nil {
			return deleted, err
		}
	}
	return deleted, nil
}

// DueToSuspend returns some of the sandboxes whose lifetime has ended in a suspension that is not yet done.
func (db *DB) DueToSuspend(ctx context.Context, now time.Time, limit int) ([]Sandbox, error) {
	return query(ctx, db.sql.Reader, scanSandbox,
		selectSandboxes+`s.expires > 0 AND s.expires <= $1 AND s.on_expiry = 'suspend' ORDER BY s.expires LIMIT $2`, now.UnixMilli(), limit)
}

// EndLifetime takes away a sandbox's lifetime, unless it has been given another since the record was read.
func (db *DB) EndLifetime(ctx context.Context, s Sandbox) error {
	return change(ctx, db.sql.Writer, nil, `UPDATE sandboxes SET expires = 0, on_expiry = '' WHERE id = $1 AND expires = $2`, s.ID, toMillis(s.Expires))
}

const returningDeleted = ` RETURNING id, tenant, name, worker, snapshot`

func scanDeleted(rows *sql.Rows) (s Sandbox, err error) {
	err = rows.Scan(&s.ID, &s.Tenant, &s.Name, &s.Worker, &s.Snapshot)
	return s, err
}
