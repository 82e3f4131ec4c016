package e2b

import (
	"context"
	"time"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/records"
)

// E2B's timeout is Allot's lifetime. To a client, a sandbox is running for as long as that goes on,
// however deeply it sleeps meanwhile. One that is kept without a lifetime is paused.

const defaultTimeout = 5 * time.Minute

func isPaused(s records.Sandbox) bool { return !time.Now().Before(s.Expires) }

func errPaused(code fault.Code, s records.Sandbox) error {
	return code.Errorf("the sandbox %s is paused: connect to it to resume it", s.Name)
}

func errNoSandbox(id string) error { return fault.NotFound.Errorf("there is no sandbox %.80q", id) }

// find returns a sandbox, whichever tenant's it is.
func (a *api) find(ctx context.Context, id string) (records.Sandbox, error) {
	if !idPattern.MatchString(id) {
		return records.Sandbox{}, errNoSandbox(id)
	}
	s, err := a.records.E2BSandbox(ctx, id)
	if err != nil {
		return s, err
	}
	if awaitsDeletion := isPaused(s) && s.OnExpiry == sandbox.Delete; awaitsDeletion || !a.gateway.Serves(s.Tenant) {
		return records.Sandbox{}, errNoSandbox(id)
	}
	return s, nil
}

// setTimeout has a sandbox run for so long from now.
func (a *api) setTimeout(ctx context.Context, s records.Sandbox, timeout time.Duration) error {
	e := sandbox.Expiry{Lifetime: sandbox.Duration(max(timeout, time.Millisecond)), OnExpiry: ending(s.E2B.AutoPause), MaxUnused: sandbox.Duration(s.MaxUnused)}
	_, err := a.gateway.SetExpiry(ctx, s.Tenant, s.Name, e)
	return err
}

func ending(autoPause bool) sandbox.Ending {
	if autoPause {
		return sandbox.Suspend
	}
	return sandbox.Delete
}

// extend has a sandbox run for at least so long from now, or as long as the operator allows.
func (a *api) extend(ctx context.Context, s records.Sandbox, timeout time.Duration) error {
	if !s.Deadline.IsZero() {
		timeout = min(timeout, time.Until(s.Deadline)-time.Second)
	}
	if !isPaused(s) && time.Until(s.Expires) >= timeout {
		return nil
	}
	return a.setTimeout(ctx, s, timeout)
}

// admit lets a request into a sandbox that is running, or that resumes by itself.
func (a *api) admit(ctx context.Context, s records.Sandbox) error {
	switch {
	case !isPaused(s):
		return nil
	case s.E2B.AutoResume:
		return a.extend(ctx, s, max(s.E2B.Timeout, defaultTimeout))
	}
	return errPaused(notRunning, s)
}

// pause takes away the lifetime first, so that the streams that the suspension cuts do not wake the sandbox again.
func (a *api) pause(ctx context.Context, s records.Sandbox) error {
	ctx = context.WithoutCancel(ctx) // it must not stop half way
	if _, err := a.gateway.SetExpiry(ctx, s.Tenant, s.Name, sandbox.Expiry{MaxUnused: sandbox.Duration(s.MaxUnused)}); err != nil {
		return err
	}
	_, err := a.gateway.Suspend(ctx, s.Tenant, s.Name, sandbox.Local)
	if err != nil {
		// It runs on, and the client needs time to try again. If even this fails, the sandbox is at least kept.
		left := time.Until(s.Expires)
		s.Expires = time.Time{}
		_ = a.extend(ctx, s, max(left, defaultTimeout))
	}
	return err
}

// resume wakes a sandbox before it gives it a lifetime, so that one that finds no room stays paused, and is kept.
func (a *api) resume(ctx context.Context, s records.Sandbox, timeout time.Duration) error {
	if isPaused(s) {
		if _, err := a.gateway.Wake(ctx, s.Tenant, s.Name); err != nil {
			return err
		}
	}
	return a.extend(ctx, s, timeout)
}
