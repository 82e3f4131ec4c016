package records

import (
	"context"
	"database/sql"
	"encoding/json"
	"time"
)

// E2B is what is kept of a sandbox that was made through E2B's API. Such a sandbox's name is unique across tenants.
type E2B struct {
	Started time.Time `json:"started"`
	// Token lets its holder run commands and handle files.
	Token string `json:"token"`
	// PrivatePorts has requests to its ports need a token too.
	PrivatePorts bool `json:"privatePorts,omitempty"`
	// HostMask is the Host that its ports see, if not the request's own.
	HostMask string `json:"hostMask,omitempty"`
	// Timeout is the lifetime with which it was made.
	Timeout    time.Duration `json:"timeout"`
	AutoPause  bool          `json:"autoPause,omitempty"`
	AutoResume bool          `json:"autoResume,omitempty"`
}

// isE2B is worded as the index sandboxes_of_e2b is.
const isE2B = `s.e2b <> 'null'`

// SetE2B makes a sandbox one of E2B's API.
func (db *DB) SetE2B(ctx context.Context, s Sandbox) error {
	text, _ := json.Marshal(s.E2B) // it always encodes
	return change(ctx, db.sql.Writer, missing("sandbox", s.Name), `UPDATE sandboxes SET e2b = $2 WHERE id = $1`, s.ID, string(text))
}

// E2BSandbox returns a sandbox of E2B's API, whichever tenant's it is.
func (db *DB) E2BSandbox(ctx context.Context, name string) (Sandbox, error) {
	found, err := query(ctx, db.sql.Reader, scanSandbox, selectSandboxes+isE2B+` AND s.name = $1`, name)
	return only(found, err, "sandbox", name)
}

// E2BFilter chooses among a tenant's sandboxes of E2B's API.
type E2BFilter struct {
	Metadata map[string]string
	// These do not count if empty. After and Before are bounds on the name.
	Template, After, Before string
	// Running takes those whose lifetime goes on at Now, and Paused those that are kept without one.
	Running, Paused bool
	Now             time.Time
	Descending      bool
	Limit           int
}

// E2BSandboxes returns a tenant's sandboxes of E2B's API, by name.
func (db *DB) E2BSandboxes(ctx context.Context, tenant string, f E2BFilter) ([]Sandbox, error) {
	order := "ASC"
	if f.Descending {
		order = "DESC"
	}
	return query(ctx, db.sql.Reader, scanSandbox, selectSandboxes+isE2B+` AND s.tenant = $1 AND s.name > $2 AND ($5 = '' OR s.name < $5)
		AND `+db.hasMetadata("$4")+` AND ($6 = '' OR t.name = $6)
		AND ($7 AND s.expires > $9 OR $8 AND s.expires <= $9 AND s.on_expiry <> 'delete') ORDER BY s.name `+order+` LIMIT $3`,
		tenant, f.After, f.Limit, object(f.Metadata), f.Before, f.Template, f.Running, f.Paused, f.Now.UnixMilli())
}

// E2BToken is the token of a sandbox.
type E2BToken struct{ Name, Token string }

// E2BTokens returns those of all tenants.
func (db *DB) E2BTokens(ctx context.Context) ([]E2BToken, error) {
	return query(ctx, db.sql.Reader, func(rows *sql.Rows) (t E2BToken, err error) {
		var text []byte
		var kept E2B
		if err = rows.Scan(&t.Name, &text); err == nil {
			err = json.Unmarshal(text, &kept)
		}
		t.Token = kept.Token
		return t, err
	}, `SELECT s.name, s.e2b FROM sandboxes s WHERE `+isE2B)
}
