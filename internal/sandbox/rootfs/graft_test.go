package rootfs

import (
	"archive/tar"
	"bytes"
	"cmp"
	"slices"
	"testing"
)

func TestGraftKeepsEachTarInItsFolder(t *testing.T) {
	var from, joined bytes.Buffer
	w := tar.NewWriter(&from)
	for _, h := range []tar.Header{
		{Name: "./", Typeflag: tar.TypeDir}, {Name: "../up"}, {Name: "own/taken"}, {Name: "owned"},
		{Name: "hard", Typeflag: tar.TypeLink, Linkname: "/../up"}, {Name: "soft", Typeflag: tar.TypeSymlink, Linkname: "/up"},
	} {
		if err := w.WriteHeader(&h); err != nil {
			t.Fatal(err)
		}
	}
	to := tar.NewWriter(&joined)
	if err := cmp.Or(w.Close(), Graft(to, bytes.NewReader(from.Bytes()), "/", "/own"), Graft(to, &from, "/own/db", ""), to.Close()); err != nil {
		t.Fatal(err)
	}
	var got []string
	archive := tar.NewReader(&joined)
	for h, err := archive.Next(); err == nil; h, err = archive.Next() {
		got = append(got, h.Name+">"+h.Linkname)
	}
	want := []string{
		"up>", "owned>", "hard>up", "soft>/up",
		"own/db/up>", "own/db/own/taken>", "own/db/owned>", "own/db/hard>own/db/up", "own/db/soft>/up",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
