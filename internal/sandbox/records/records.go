// Package records keeps templates, sandboxes and workers in SQLite or PostgreSQL.
// Every change of who holds a sandbox is one conditional statement, so any number
// of gateways may share a database.
package records

import (
	"context"
	"database/sql"
	"fmt"
	"strings"

	"allot.sh/allot/internal/database"
	"allot.sh/allot/internal/sandbox/fault"
)

// DB is the database.
type DB struct {
	sql *database.DB
	// now is the SQL for milliseconds since 1970. Leases go by the database's clock, not by each gateway's.
	now string
}

// Open opens a postgres:// URL or an SQLite file, and creates the tables if it has none.
func Open(ctx context.Context, location string) (*DB, error) {
	opened, err := database.Open(location)
	if err != nil {
		return nil, fmt.Errorf("cannot open the records: %w", err)
	}
	if err := opened.Migrate(ctx, schema); err != nil {
		opened.Close()
		return nil, fmt.Errorf("cannot open the records: %w", failure(err))
	}
	db := &DB{sql: opened, now: "CAST(unixepoch('subsec') * 1000 AS BIGINT)"}
	if opened.Postgres {
		db.now = "CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)"
	}
	return db, nil
}

// Close closes the database.
func (db *DB) Close() { db.sql.Close() }

func (db *DB) transact(ctx context.Context, do func(*sql.Tx) error) error {
	return failure(db.sql.Write(ctx, do))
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
func query[T any](ctx context.Context, on database.Querier, scan func(*sql.Rows) (T, error), statement string, args ...any) ([]T, error) {
	values, err := database.Query(ctx, on, scan, statement, args...)
	return values, failure(err)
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
