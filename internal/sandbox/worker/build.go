package worker

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/guest"
	"allot.sh/allot/internal/sandbox/link"
	"allot.sh/allot/internal/sandbox/machine"
	"allot.sh/allot/internal/sandbox/rootfs"
	"allot.sh/allot/internal/sandbox/snapshot"
)

// buildTimeout bounds the building of a template. Garbage must be left alone for longer than this.
const buildTimeout = 50 * time.Minute

// build boots a template, and puts its files and its snapshot in the store.
func (w *worker) build(ctx context.Context, spec link.Template, displace []string, files io.Reader) (link.Template, error) {
	ctx, cancel := context.WithTimeout(ctx, buildTimeout)
	defer cancel()
	defer context.AfterFunc(w.ctx, cancel)()
	t, err := w.newTemplate(spec)
	if err != nil {
		return spec, err
	}
	if err := t.policy.Check(); err != nil {
		return spec, fault.Invalid.Errorf("egress: %v", err)
	}
	l, err := w.reserve(spec.Need(), displace)
	if err != nil {
		return spec, err
	}
	it, _ := w.templates.take(spec.ID, func() (*template, error) { return t, nil })
	defer w.templates.release(it, time.Now().Add(templateLife))
	t.Root, t.Snapshot = spec.ID+"/root", spec.ID+"/boot"
	if err = w.storeRoot(ctx, t, files); err == nil {
		err = w.occupy(l)
	}
	if err != nil {
		w.vacate(l)
	} else {
		err = w.boot(ctx, it, l)
	}
	if err != nil {
		w.templates.drop(spec.ID)
	}
	return t.Template, err
}

func (w *worker) storeRoot(ctx context.Context, t *template, files io.Reader) error {
	if err := os.Mkdir(t.root, 0o700); err != nil {
		return err
	}
	file, err := os.Create(filepath.Join(t.root, machine.RootFile))
	if err != nil {
		return err
	}
	size, err := io.Copy(file, io.LimitReader(files, rootfs.MaxBytes+1))
	if err := cmp.Or(err, file.Close()); err != nil {
		return fmt.Errorf("receive the template's files: %w", err)
	}
	if size > rootfs.MaxBytes {
		return fault.Invalid.Errorf("the template's files exceed %d GiB", rootfs.MaxBytes>>30)
	}
	if err := t.runtime.Pack(ctx, t.root); err != nil {
		return err
	}
	packed, err := snapshot.Scan(t.Root, t.root)
	if err != nil {
		return err
	}
	if _, err := w.Store.Upload(ctx, packed, nil, nil); err != nil {
		return err
	}
	return t.runtime.Unpack(ctx, t.root)
}

func (w *worker) boot(ctx context.Context, it *item[*template], l *lot) error {
	t := it.value
	n, err := w.start(ctx, w.templates.share(it), l, "", func() error { return nil })
	if err != nil {
		w.vacate(l)
		return err
	}
	if err = n.launch(ctx); err == nil {
		t.golden, err = w.capture(ctx, n, t.Snapshot)
	}
	if w.end(n); err != nil {
		return err
	}
	t.golden.Index, err = w.Store.Upload(ctx, t.golden, nil, nil)
	return err
}

// launch starts the template's command and waits until it is ready.
func (n *run) launch(ctx context.Context) error {
	t := n.template.value
	ctx, cancel := n.whileAlive(ctx, time.Duration(t.Ready.Timeout))
	defer cancel()
	err := await(ctx, func() error { return n.connects(ctx, machine.GuestPort) })
	if err == nil {
		_, err = n.ask(ctx, machine.GuestPort, "/start", startMessage(t.Template.Template))
	}
	var loss guest.Loss
	if err == nil {
		err = await(ctx, func() error {
			err := n.ready(ctx)
			if text, _ := n.ask(ctx, machine.GuestPort, "/loss", struct{}{}); json.Unmarshal(text, &loss) == nil && loss.Cause != "" {
				return nil
			}
			return err
		})
	}
	if loss.Cause != "" {
		err = errors.New(loss.Cause)
	}
	select {
	case <-n.Done():
		err = n.Err()
	default:
		if err != nil && ctx.Err() != nil {
			err = fmt.Errorf("it is not ready after %v: %w", time.Duration(t.Ready.Timeout), err)
		}
	}
	if err != nil {
		return fault.Invalid.Errorf("the template does not boot: %v", err)
	}
	return nil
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
