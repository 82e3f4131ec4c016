//go:build node && linux

package service_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/guest"
)

func failureOf[T any](_ T, err error) error { return err }

func testFileCalls(r rig) {
	ctx, g := r.Context(), r.Ada.Guest("a")
	g.User = "ada"
	r.Must(g.WriteFile(ctx, "work/deep/notes", nil, strings.NewReader("old")))
	r.expectScript("cd /home/ada/work; chmod 750 deep/notes; ln -s deep/notes link; ln -s .. up", "")
	r.Must(g.WriteFile(ctx, "~/work/link", nil, strings.NewReader("0123456789")))
	r.Must(errors.Join(failureOf(g.MakeFolder(ctx, "made")), failureOf(g.Move(ctx, "made", "work/new/moved"))))
	for depth, want := range map[int]string{
		1: "deep folder 755 ada; link link root deep/notes file; new folder 755 ada; up link root .. folder",
		9: "deep folder 755 ada; deep/notes file 750 ada; link link root deep/notes file; new folder 755 ada; new/moved folder 755 ada; up link root .. folder",
	} {
		entries, err := g.List(ctx, "work", depth)
		var got []string
		for _, e := range entries {
			name := strings.TrimPrefix(e.Path, "/home/ada/work/")
			if e.Type == guest.Link {
				got = append(got, strings.Join([]string{name, e.Type, e.Owner, e.Target, e.TargetType}, " "))
			} else {
				got = append(got, fmt.Sprintf("%s %s %o %s", name, e.Type, e.Mode, e.Owner))
			}
		}
		if err != nil || strings.Join(got, "; ") != want {
			r.Errorf("to depth %d there is %q: %v", depth, got, err)
		}
	}
	response, err := g.OpenFile(ctx, "work/deep/notes", http.Header{"Range": {"bytes=2-4"}})
	r.Must(err)
	defer response.Body.Close()
	if part, err := io.ReadAll(response.Body); string(part) != "234" {
		r.Errorf("the range is %q: %v", part, err)
	}
	r.Refused(failureOf(g.MakeFolder(ctx, "work")), fault.Conflict, "exists already")
	r.Refused(failureOf(g.List(ctx, "work/link", 1)), fault.Invalid, "not a folder")
	r.Refused(failureOf(g.List(ctx, "work", 0)), fault.Invalid, "depth")
	r.Refused(failureOf(g.Move(ctx, "absent", "other")), fault.NotFound, "/home/ada/absent")
	r.Refused(g.WriteFile(ctx, "work", nil, strings.NewReader(strings.Repeat("large", 1<<20))), fault.Invalid, "not a plain file")
	r.Refused(g.Remove(ctx, "/"), fault.Invalid, "cannot be removed")
	r.Must(errors.Join(g.Remove(ctx, "work"), g.Remove(ctx, "work")))
	r.Refused(failureOf(g.Stat(ctx, "work")), fault.NotFound, "/home/ada/work")
	g.User = "nobody"
	r.Refused(failureOf(g.Stat(ctx, "/")), fault.Invalid, `no user "nobody"`)
}

func testWatches(r rig) {
	ctx, g := r.Context(), r.Ada.Guest("a")
	r.expectScript("mkdir -p /watched/old", "")
	deep, deepErr := g.Watch(ctx, "/watched", true)
	flat, flatErr := g.Watch(ctx, "/watched", false)
	r.Must(errors.Join(deepErr, flatErr))
	var seen transcript
	ended := meanwhile(func() error {
		return g.Follow(ctx, deep.ID, 0, func(c guest.Change) error { _, err := fmt.Fprintf(&seen, "%s %s; ", c.Type, c.Name); return err })
	})
	r.Must(g.WriteFile(ctx, "/watched/old/file", nil, strings.NewReader("one")))
	r.awaitText(&seen, "write old/file")
	_, err := r.Ada.Suspend(ctx, "a", sandbox.Local) // the follower wakes it at once
	r.Must(err)
	r.Must(g.WriteFile(ctx, "/watched/old/file", nil, strings.NewReader("two")))
	r.expectScript("mv /watched/old /watched/new", "")
	r.awaitText(&seen, "create new/file")
	r.expectScript("cd /watched/new; echo >> file; chmod 600 file; rm file", "")
	r.awaitText(&seen, "remove")
	r.Must(errors.Join(g.Unwatch(ctx, deep.ID), ended()))
	want := "create old/file; write old/file; write old/file; rename old; create new; create new/file; write new/file; chmod new/file; remove new/file; "
	// A file that loses a link may be said to change its attributes.
	if got := strings.Replace(seen.String(), "chmod new/file; chmod new/file; ", "chmod new/file; ", 1); got != want {
		r.Errorf("got  %s\nwant %s", got, want)
	}
	var taken []guest.Change
	r.Until("the flat watch has two changes", func() bool {
		more, err := g.Changes(ctx, flat.ID)
		r.Must(err)
		taken = append(taken, more...)
		return len(taken) >= 2
	})
	if len(taken) != 2 || taken[0].Type != guest.Renamed || taken[1].Entry.Path != "/watched/new" {
		r.Errorf("the flat watch has %+v", taken)
	}
	r.Refused(failureOf(g.Changes(ctx, deep.ID)), fault.NotFound, "no watch")
	r.Refused(failureOf(g.Watch(ctx, "/absent", false)), fault.NotFound, "/absent")
}
