package records

import (
	"context"
	"database/sql"
	"encoding/json"

	"allot.sh/allot/internal/database"
	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/link"
)

// awake is sandbox.State.Awake in SQL.
const awake = `state IN ('running', 'paused')`

// ToKeep returns what so many sandboxes of a template take of a quota, in any state.
func ToKeep(t link.Template, count int64) sandbox.Amounts {
	return sandbox.Amounts{Sandboxes: count, Disk: count * t.Disk()}
}

// ToWake returns what one of them takes besides while it is awake.
func ToWake(t link.Template) sandbox.Amounts {
	need := t.Need()
	return sandbox.Amounts{AwakeMemory: need.Memory, AwakeGPUs: int64(need.GPUs)}
}

// forTenant runs a transaction that takes more of a tenant's quota. Only one at a time does, of all gateways.
func (db *DB) forTenant(ctx context.Context, tenant string, do func(*sql.Tx) error) error {
	return db.transact(ctx, func(tx *sql.Tx) error {
		if db.sql.Postgres { // SQLite has one writer anyway
			if _, err := tx.ExecContext(ctx, `SELECT pg_advisory_xact_lock(hashtext('tenant'), hashtext($1))`, tenant); err != nil {
				return err
			}
		}
		return do(tx)
	})
}

// Used returns how much of its quota a tenant has taken.
func (db *DB) Used(ctx context.Context, tenant string) (sandbox.Amounts, error) {
	used, err := addUp(ctx, db.sql.Reader, `s.tenant = $1`, tenant)
	if err == nil {
		used.Templates, err = countTemplates(ctx, db.sql.Reader, tenant)
	}
	return used, err
}

// Awake returns how much of its quota a tenant's awake sandboxes take, but for one.
func (db *DB) Awake(ctx context.Context, tenant, exceptID string) (sandbox.Amounts, error) {
	return addUpAwake(ctx, db.sql.Reader, tenant, exceptID)
}

// Paused returns a tenant's paused sandboxes, the longest unused first.
func (db *DB) Paused(ctx context.Context, tenant string) ([]Sandbox, error) {
	return query(ctx, db.sql.Reader, scanSandbox, selectSandboxes+`s.state = 'paused' AND s.tenant = $1 ORDER BY s.used, s.id`, tenant)
}

func addUpAwake(ctx context.Context, on database.Querier, tenant, exceptID string) (sandbox.Amounts, error) {
	return addUp(ctx, on, `s.tenant = $1 AND s.id <> $2 AND `+awake, tenant, exceptID)
}

// addUp returns what the sandboxes that meet a condition take.
func addUp(ctx context.Context, on database.Querier, condition string, args ...any) (sum sandbox.Amounts, err error) {
	_, err = query(ctx, on, func(rows *sql.Rows) (t link.Template, err error) {
		var text []byte
		var all, woken int64
		if err := rows.Scan(&text, &all, &woken); err != nil {
			return t, err
		}
		err = json.Unmarshal(text, &t)
		kept, each := ToKeep(t, all), ToWake(t)
		sum.Sandboxes, sum.Disk = sum.Sandboxes+kept.Sandboxes, sum.Disk+kept.Disk
		sum.AwakeMemory, sum.AwakeGPUs = sum.AwakeMemory+woken*each.AwakeMemory, sum.AwakeGPUs+woken*each.AwakeGPUs
		return t, err
	}, `SELECT t.body, n.kept, n.woken FROM templates t JOIN (
		SELECT template, count(*) AS kept, count(CASE WHEN `+awake+` THEN 1 END) AS woken FROM sandboxes s WHERE `+condition+` GROUP BY template
	) n ON n.template = t.id`, args...)
	return sum, err
}

func countTemplates(ctx context.Context, on database.Querier, tenant string) (int64, error) {
	counts, err := query(ctx, on, func(rows *sql.Rows) (count int64, err error) {
		err = rows.Scan(&count)
		return count, err
	}, `SELECT count(*) FROM templates WHERE tenant = $1`, tenant)
	return only(counts, err, "tenant", tenant)
}
