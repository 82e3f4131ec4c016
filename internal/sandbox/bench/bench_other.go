//go:build !linux

package bench

import (
	"context"

	"allot.sh/allot/internal/sandbox/service"
)

// Run fails, since sandboxes need Linux.
func Run(context.Context, Options) (Report, error) { return Report{}, service.CanWork() }
