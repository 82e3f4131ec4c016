package worker

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/guest"
	"allot.sh/allot/internal/sandbox/machine"
	"allot.sh/allot/internal/sandbox/snapshot"
)

// boot returns a sealed run of a template that has just become ready, and its snapshot.
func (w *worker) boot(ctx context.Context, it *item[*template], l *lot, id string) (n *run, c snapshot.Copy, err error) {
	if n, err = w.start(ctx, it, l, plan{origin: it.value.origin()}); err != nil {
		return nil, c, err
	}
	if err = n.launch(ctx); err != nil {
		err = fault.Invalid.Errorf("the template does not boot: %v", err)
	} else {
		n.seal(0)
		c, err = w.capture(ctx, n, id, n.Checkpoint)
	}
	if err != nil {
		w.halt(n)
		return nil, c, err
	}
	return n, c, nil
}

// launch starts the template's command and waits until it is ready.
func (n *run) launch(ctx context.Context) error {
	t := n.template.value
	ctx, cancel := n.whileAlive(ctx, t.BootTimeout())
	defer cancel()
	ctx = n.whileWithinMemory(ctx)
	err := await(ctx, func() error { return n.connects(ctx, machine.GuestPort) })
	if err == nil {
		_, err = n.ask(ctx, machine.GuestPort, "/start", startMessage(t.Template.Template))
	}
	var failure string
	if err == nil {
		err = await(ctx, func() error {
			err := n.ready(ctx)
			if failure, _ = n.askLoss(ctx, "/loss"); failure != "" {
				return nil
			}
			return err
		})
	}
	switch {
	case errors.Is(context.Cause(ctx), errOverfull):
		return errOverfull
	case n.hasEnded():
		return n.Err()
	case failure != "":
		return errors.New(failure)
	case err != nil && ctx.Err() != nil:
		return fmt.Errorf("it is not ready after %v: %w", t.BootTimeout(), err)
	}
	return err
}

var errOverfull = errors.New("it runs out of memory")

// whileWithinMemory returns a context that ends with errOverfull if the machine passes its limit.
func (n *run) whileWithinMemory(ctx context.Context) context.Context {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		for ctx.Err() == nil && !n.Overfull() {
			time.Sleep(tick)
		}
		cancel(errOverfull)
	}()
	return ctx
}

// await returns nil once check does, or else its last error that is not the context's.
func await(ctx context.Context, check func() error) (last error) {
	for ctx.Err() == nil {
		err := check()
		if err == nil {
			return nil
		}
		if ctx.Err() == nil {
			last = err
		}
		time.Sleep(25 * time.Millisecond)
	}
	return cmp.Or(last, ctx.Err())
}

func (n *run) connects(ctx context.Context, port int) error {
	// A machine that is booting drops packets, and the kernel would wait ever longer to try again.
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	conn, err := n.Dial(ctx, port)
	if err != nil {
		return fmt.Errorf("nothing listens on port %d of all addresses", port)
	}
	return conn.Close()
}

func (n *run) ready(ctx context.Context) error {
	switch t := n.template.value; {
	case len(t.Ready.Command) > 0:
		events, err := n.ask(ctx, machine.GuestPort, "/probe", guest.Exec{Process: guest.Process{Command: t.Ready.Command}})
		if err == nil && !bytes.HasSuffix(events, []byte(`{"exitCode":0}`+"\n")) {
			err = errors.New("ready.command fails")
		}
		return err
	case t.Ready.Path != "":
		_, err := n.ask(ctx, t.Port, t.Ready.Path, nil)
		return err
	case t.Port != 0:
		return n.connects(ctx, t.Port)
	}
	return nil
}
