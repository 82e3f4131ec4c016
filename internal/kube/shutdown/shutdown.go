// Package shutdown tells being stopped from failing.
package shutdown

import "context"

// Excuse returns err, or nil if the context has ended. It is for work that runs until it is stopped,
// and for steps that lose nothing when they are cut short.
func Excuse(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}
