package worker

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"allot.sh/allot/internal/sandbox/fault"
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
	l, err := w.reserve(spec.Need(), "", displace)
	if err != nil {
		return spec, err
	}
	it, _ := w.templates.take(spec.ID, func() (*template, error) { return t, nil })
	defer w.templates.release(it, time.Now().Add(templateLife))
	t.Root, t.Snapshot = spec.ID+"/root", spec.ID+"/boot"
	if err = w.storeRoot(ctx, t, files); err == nil {
		err = w.occupy(l)
	}
	if err == nil {
		err = w.storeBoot(ctx, it, l)
	} else {
		w.vacate(l)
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

// storeBoot puts a template's snapshot in the store. It gives up the lot.
func (w *worker) storeBoot(ctx context.Context, it *item[*template], l *lot) error {
	t := it.value
	n, golden, err := w.boot(ctx, it, l, t.Snapshot)
	if err != nil {
		w.vacate(l)
		return err
	}
	w.end(n)
	t.setStart(golden)
	t.golden.Dir = golden.Dir
	t.golden.Index, err = w.Store.Upload(ctx, golden, nil, nil)
	return err
}
