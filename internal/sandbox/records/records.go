// Package records keeps templates, sandboxes and workers in SQLite or PostgreSQL.
// Every change of who holds a sandbox is one conditional statement, so any number
// of gateways may share a database.
package records

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"strings"

	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"
	_ "modernc.org/sqlite"             // the driver "sqlite"

	"allot.sh/allot/internal/sandbox/fault"
)

const schemaVersion = 1

var schema = []string{
	`CREATE TABLE templates (
		id TEXT PRIMARY KEY, tenant TEXT NOT NULL, name TEXT NOT NULL, body TEXT NOT NULL,
		UNIQUE (tenant, name))`,
	`CREATE TABLE workers (id TEXT PRIMARY KEY, body TEXT NOT NULL, expires BIGINT NOT NULL)`,
	// worker holds the sandbox or, in the state local, has a copy of its snapshot.
	`CREATE TABLE sandboxes (
		id TEXT PRIMARY KEY, tenant TEXT NOT NULL, name TEXT NOT NULL, created BIGINT NOT NULL,
		template TEXT NOT NULL REFERENCES templates (id), snapshot TEXT NOT NULL,
		state TEXT NOT NULL, worker TEXT NOT NULL, serial BIGINT NOT NULL DEFAULT 0,
		losses INTEGER NOT NULL DEFAULT 0, last_loss TEXT NOT NULL DEFAULT '',
		UNIQUE (tenant, name))`,
	`CREATE INDEX sandboxes_by_worker ON sandboxes (worker, snapshot)`,
	`CREATE INDEX sandboxes_by_template ON sandboxes (template)`,
}

// DB is the database.
type DB struct {
	// SQLite has one writer, for which goroutines queue here and not in its busy loop.
	reader, writer *sql.DB
	// now is the SQL for milliseconds since 1970. Leases go by the database's clock, not by each gateway's.
	now      string
	postgres bool
}

// Open opens a postgres:// URL or an SQLite file, and creates the tables if it has none.
func Open(ctx context.Context, location string) (*DB, error) {
	db := &DB{now: "CAST(unixepoch('subsec') * 1000 AS BIGINT)"}
	driver, source := "sqlite", "file:"+(&url.URL{Path: location}).EscapedPath()+
		"?_txlock=immediate&_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=foreign_keys(1)&_pragma=temp_store(memory)"
	writers := 1
	if strings.HasPrefix(location, "postgres://") || strings.HasPrefix(location, "postgresql://") {
		db.now, db.postgres = "CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)", true
		driver, source, writers = "pgx", location, 8
	}
	var readErr, writeErr error
	db.reader, readErr = sql.Open(driver, source)
	db.writer, writeErr = sql.Open(driver, source)
	if err := errors.Join(readErr, writeErr); err != nil {
		return nil, fmt.Errorf("cannot open the records: %w", err)
	}
	for pool, size := range map[*sql.DB]int{db.reader: 8, db.writer: writers} {
		pool.SetMaxOpenConns(size)
		pool.SetMaxIdleConns(size)
	}
	if err := db.transact(ctx, func(tx *sql.Tx) error { return db.migrate(ctx, tx) }); err != nil {
		db.Close()
		return nil, fmt.Errorf("cannot open the records: %w", err)
	}
	return db, nil
}

// Close closes the database.
func (db *DB) Close() { _, _ = db.reader.Close(), db.writer.Close() }

func (db *DB) migrate(ctx context.Context, tx *sql.Tx) error {
	if db.postgres { // gateways may start together
		if _, err := tx.ExecContext(ctx, `SELECT pg_advisory_xact_lock(hashtext('allot sandbox schema'))`); err != nil {
			return err
		}
	}
	if _, err := tx.ExecContext(ctx, `CREATE TABLE IF NOT EXISTS schema_version (version INTEGER NOT NULL)`); err != nil {
		return err
	}
	var version int
	if err := tx.QueryRowContext(ctx, `SELECT coalesce(max(version), 0) FROM schema_version`).Scan(&version); err != nil || version == schemaVersion {
		return err
	}
	if version != 0 {
		return fmt.Errorf("they have format %d, and this Allot reads %d", version, schemaVersion)
	}
	for _, statement := range schema {
		if _, err := tx.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	_, err := tx.ExecContext(ctx, `INSERT INTO schema_version VALUES ($1)`, schemaVersion)
	return err
}

func (db *DB) transact(ctx context.Context, do func(*sql.Tx) error) error {
	tx, err := db.writer.BeginTx(ctx, nil)
	if err != nil {
		return failure(err)
	}
	if err := do(tx); err != nil {
		_ = tx.Rollback() // the first error is the one that matters
		return failure(err)
	}
	return failure(tx.Commit())
}

// failure gives an error of the database its code.
func failure(err error) error {
	if code := fault.CodeOf(err); code != fault.Internal {
		return err
	}
	if strings.Contains(err.Error(), "disk is full") {
		return fault.DiskFull.Errorf("the records: %v", err)
	}
	return fault.Unavailable.Errorf("the records: %v", err)
}

type executor interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
}

// change runs a statement, and returns otherwise if it touches no row.
func change(ctx context.Context, on executor, otherwise error, statement string, args ...any) error {
	result, err := on.ExecContext(ctx, statement, args...)
	if err != nil {
		return failure(err)
	}
	if n, err := result.RowsAffected(); err != nil || n > 0 {
		return failure(err)
	}
	return otherwise
}

// query returns one value for each row.
func query[T any](ctx context.Context, on *sql.DB, scan func(*sql.Rows) (T, error), statement string, args ...any) ([]T, error) {
	rows, err := on.QueryContext(ctx, statement, args...)
	if err != nil {
		return nil, failure(err)
	}
	defer func() { _ = rows.Close() }()
	values := []T{}
	for rows.Next() {
		value, err := scan(rows)
		if err != nil {
			return nil, failure(err)
		}
		values = append(values, value)
	}
	return values, failure(rows.Err())
}

func scanText(rows *sql.Rows) (text string, err error) {
	err = rows.Scan(&text)
	return text, err
}

func missing(kind, name string) error {
	return fault.NotFound.Errorf("there is no %s %.80q", kind, name)
}

func taken(kind, name string) error {
	return fault.Conflict.Errorf("the %s %q exists already", kind, name)
}

// only returns the one result of a query by name.
func only[T any](values []T, err error, kind, name string) (value T, _ error) {
	if err != nil {
		return value, err
	}
	if len(values) == 0 {
		return value, missing(kind, name)
	}
	return values[0], nil
}
