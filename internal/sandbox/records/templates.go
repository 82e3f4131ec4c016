package records

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/link"
)

func scanJSON[T any](rows *sql.Rows) (value T, err error) {
	text, err := scanText(rows)
	if err == nil {
		err = json.Unmarshal([]byte(text), &value)
	}
	return value, err
}

// body encodes what is only ever read whole.
func body[T link.Template | link.Worker | map[string]string](value T) string {
	text, _ := json.Marshal(value) // these types always encode
	return string(text)
}

// AddTemplate records a template that has been built.
func (db *DB) AddTemplate(ctx context.Context, tenant string, quota sandbox.Quota, t link.Template) error {
	return db.forTenant(ctx, tenant, func(tx *sql.Tx) error {
		count, err := countTemplates(ctx, tx, tenant)
		if err := cmp.Or(err, quota.Check(sandbox.Amounts{Templates: count}, sandbox.Amounts{Templates: 1})); err != nil {
			return err
		}
		return change(ctx, tx, taken("template", t.Name),
			`INSERT INTO templates VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`, t.ID, tenant, t.Name, body(t))
	})
}

// Template returns a tenant's template.
func (db *DB) Template(ctx context.Context, tenant, name string) (link.Template, error) {
	found, err := query(ctx, db.sql.Reader, scanJSON[link.Template], `SELECT body FROM templates WHERE tenant = $1 AND name = $2`, tenant, name)
	return only(found, err, "template", name)
}

// Templates returns a tenant's templates, by name, from after one.
func (db *DB) Templates(ctx context.Context, tenant, after string, limit int) ([]link.Template, error) {
	return query(ctx, db.sql.Reader, scanJSON[link.Template],
		`SELECT body FROM templates WHERE tenant = $1 AND name > $2 ORDER BY name LIMIT $3`, tenant, after, limit)
}

// DeleteTemplate deletes a template that no sandbox uses.
func (db *DB) DeleteTemplate(ctx context.Context, tenant, name string) error {
	t, err := db.Template(ctx, tenant, name)
	if err != nil {
		return err
	}
	return change(ctx, db.sql.Writer, fault.Conflict.Errorf("the template %q still has sandboxes", name),
		`DELETE FROM templates WHERE id = $1 AND NOT EXISTS (SELECT 1 FROM sandboxes WHERE template = $1)`, t.ID)
}

// Snapshots returns every snapshot that is in use.
func (db *DB) Snapshots(ctx context.Context) ([]string, error) {
	templates, err := query(ctx, db.sql.Reader, scanJSON[link.Template], `SELECT body FROM templates`)
	if err != nil {
		return nil, err
	}
	ids, err := query(ctx, db.sql.Reader, scanText, `SELECT DISTINCT snapshot FROM sandboxes`)
	for _, t := range templates {
		ids = append(ids, t.Root, t.Snapshot)
	}
	return ids, err
}
