//go:build !linux

package service

import (
	"context"
	"errors"

	"allot.sh/allot/internal/sandbox/worker"
)

// CanWork says why this process cannot run sandboxes.
func CanWork() error {
	return errors.New("sandboxes run only on Linux; a gateway with --worker=false and the other commands work here")
}

func workOnHost(context.Context, worker.Options, string, string) error { return CanWork() }
