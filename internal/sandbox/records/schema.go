package records

import "allot.sh/allot/internal/database"

var schema = database.Schema{VersionTable: "schema_version", Steps: [][]string{version1, version2}}

var version1 = []string{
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

// Its times and durations are in milliseconds, and zero for none.
var version2 = []string{
	`ALTER TABLE sandboxes ADD COLUMN env TEXT NOT NULL DEFAULT '{}'`,
	`ALTER TABLE sandboxes ADD COLUMN metadata TEXT NOT NULL DEFAULT '{}'`,
	// told counts the losses that the user has been told of, and untold has the causes of the rest.
	`ALTER TABLE sandboxes ADD COLUMN told INTEGER NOT NULL DEFAULT 0`,
	`ALTER TABLE sandboxes ADD COLUMN untold TEXT NOT NULL DEFAULT ''`,
	`UPDATE sandboxes SET told = losses`,
	`ALTER TABLE sandboxes ADD COLUMN expires BIGINT NOT NULL DEFAULT 0`,
	`ALTER TABLE sandboxes ADD COLUMN on_expiry TEXT NOT NULL DEFAULT ''`,
	`ALTER TABLE sandboxes ADD COLUMN max_unused BIGINT NOT NULL DEFAULT 0`,
	`ALTER TABLE sandboxes ADD COLUMN deadline BIGINT NOT NULL DEFAULT 0`,
	// woke is when a worker last claimed it, and used is when it last began or ceased to run.
	`ALTER TABLE sandboxes ADD COLUMN woke BIGINT NOT NULL DEFAULT 0`,
	`ALTER TABLE sandboxes ADD COLUMN used BIGINT NOT NULL DEFAULT 0`,
	// displaced is 1 from when it is chosen to make room for another tenant until it wakes again.
	`ALTER TABLE sandboxes ADD COLUMN displaced INTEGER NOT NULL DEFAULT 0`,
	`ALTER TABLE sandboxes ADD COLUMN e2b TEXT NOT NULL DEFAULT 'null'`,
	`CREATE UNIQUE INDEX sandboxes_of_e2b ON sandboxes (name) WHERE e2b <> 'null'`,
	`CREATE INDEX sandboxes_by_state ON sandboxes (state, tenant)`,
	`CREATE INDEX sandboxes_that_expire ON sandboxes (expires) WHERE expires > 0`,
	`CREATE INDEX sandboxes_that_go_unused ON sandboxes ((used + max_unused)) WHERE max_unused > 0`,
	`CREATE INDEX sandboxes_with_a_deadline ON sandboxes (deadline) WHERE deadline > 0`,
	`CREATE INDEX sandboxes_displaced ON sandboxes (used) WHERE displaced = 1`,
}
