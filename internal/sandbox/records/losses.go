package records

import (
	"context"
	"strings"

	"allot.sh/allot/internal/sandbox/fault"
)

// maxCause bounds the cause of a loss, which may come out of a sandbox.
const maxCause = 1000

// lose is the SQL that notes a loss where a condition holds. A cause that comes again at once is kept once.
// The first 4000 characters of the untold causes are kept, and the latest is always in last_loss.
func lose(condition, cause string) string {
	return `losses = losses + CASE WHEN ` + condition + ` THEN 1 ELSE 0 END,
		last_loss = CASE WHEN ` + condition + ` THEN ` + cause + ` ELSE last_loss END,
		untold = CASE WHEN NOT (` + condition + `) THEN untold WHEN untold = '' THEN ` + cause + ` WHEN last_loss = ` + cause + ` THEN untold
			ELSE substr(untold || '; then ' || ` + cause + `, 1, 4000) END`
}

// storable returns a cause as text that either database takes. Of a long one it keeps both ends.
func storable(cause string) string {
	if len(cause) > maxCause {
		cause = cause[:maxCause/2] + " ... " + cause[len(cause)-maxCause/2:]
	}
	return strings.ToValidUTF8(strings.ReplaceAll(cause, "\x00", " "), "?")
}

// UntoldCauses returns the causes of the losses that the user has yet to be told of, oldest first.
func (s Sandbox) UntoldCauses() string {
	switch {
	case s.untold == "":
		return s.LastLoss
	case strings.HasSuffix(s.untold, s.LastLoss):
		return s.untold
	}
	return s.untold + " ...; then " + s.LastLoss
}

// Tell notes that the user is told of a sandbox's losses. Of all who call it with the same record, one gets
// true and must tell them. None does if there has been another loss since the record was read.
func (db *DB) Tell(ctx context.Context, s Sandbox) (bool, error) {
	err := change(ctx, db.sql.Writer, fault.Conflict.Errorf("the record has changed"),
		`UPDATE sandboxes SET told = losses, untold = '' WHERE id = $1 AND losses = $2 AND told < losses`, s.ID, s.Losses)
	if fault.CodeOf(err) == fault.Conflict {
		return false, nil
	}
	return err == nil, err
}
