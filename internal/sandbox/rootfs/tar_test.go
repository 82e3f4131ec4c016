package rootfs

import (
	"archive/tar"
	"bytes"
	"cmp"
	"os"
	"path/filepath"
	"testing"
	"time"

	"allot.sh/allot/internal/sandbox/fault"
)

func unpack(t *testing.T, dir string, headers ...tar.Header) error {
	var text bytes.Buffer
	w := tar.NewWriter(&text)
	for _, h := range headers {
		if err := w.WriteHeader(&h); err != nil {
			t.Fatal(err)
		}
	}
	if err := cmp.Or(w.Close(), os.WriteFile(dir+"/tar", text.Bytes(), 0o600)); err != nil {
		t.Fatal(err)
	}
	return Extract(dir+"/tar", dir+"/root")
}

func TestExtractAndWrite(t *testing.T) {
	dir, then := t.TempDir(), time.Unix(1e9, 0)
	err := unpack(t, dir,
		tar.Header{Name: "early", Typeflag: tar.TypeLink, Linkname: "/bin/su"},
		tar.Header{Name: "./bin/su", Mode: 0o4755, ModTime: then},
		tar.Header{Name: "../up", Mode: 0o644},
		tar.Header{Name: "link", Typeflag: tar.TypeSymlink, Linkname: "/bin/su"},
		tar.Header{Name: "null", Typeflag: tar.TypeChar})
	var again bytes.Buffer
	if err := cmp.Or(err, Write(&again, dir+"/root"), os.WriteFile(dir+"/tar", again.Bytes(), 0o600), Extract(dir+"/tar", dir+"/copy")); err != nil {
		t.Fatal(err)
	}
	names, _ := filepath.Glob(dir + "/copy/*")
	target, _ := os.Readlink(dir + "/copy/link")
	info, err := os.Stat(dir + "/copy/early")
	if err != nil || info.Mode() != 0o755 || !info.ModTime().Equal(then) || target != "/bin/su" || len(names) != 5 { // with tmp, without null
		t.Fatalf("got %v, a link to %q and %+v: %v", names, target, info, err)
	}
}

func TestExtractStaysInside(t *testing.T) {
	dir := t.TempDir()
	err := unpack(t, dir, tar.Header{Name: "out", Typeflag: tar.TypeSymlink, Linkname: dir}, tar.Header{Name: "out/escaped"})
	if _, absent := os.Stat(dir + "/escaped"); fault.CodeOf(err) != fault.Invalid || absent == nil {
		t.Fatalf("got %v", err)
	}
	if err := unpack(t, t.TempDir()); fault.CodeOf(err) != fault.Invalid {
		t.Fatalf("an empty tar gives %v", err)
	}
}
