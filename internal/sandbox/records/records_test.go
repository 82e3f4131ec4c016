package records_test

import (
	"testing"

	"allot.sh/allot/internal/sandbox/sandboxtest"
)

func TestClaimsInSQLite(t *testing.T) { sandboxtest.Start(t, sandboxtest.Options{}).CheckClaims() }
