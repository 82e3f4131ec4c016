package rootfs

import (
	"archive/tar"
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// tarOfLines makes a tar from lines: "NAME/" is a folder, "NAME > TARGET" a link, "NAME = TARGET" a hard link, and the rest are files.
func tarOfLines(lines string) *bytes.Buffer {
	var buffer bytes.Buffer
	archive := tar.NewWriter(&buffer)
	for line := range strings.SplitSeq(lines, "\n") {
		h := &tar.Header{Name: line, Mode: 0o4755, Typeflag: tar.TypeReg}
		if name, target, ok := strings.Cut(line, " > "); ok {
			h.Name, h.Linkname, h.Typeflag = name, target, tar.TypeSymlink
		} else if name, target, ok := strings.Cut(line, " = "); ok {
			h.Name, h.Linkname, h.Typeflag = name, target, tar.TypeLink
		} else if strings.HasSuffix(line, "/") {
			h.Typeflag = tar.TypeDir
		}
		_ = archive.WriteHeader(h) // what a tar cannot hold is left out
	}
	_ = archive.Close()
	return &buffer
}

// OUT stands for the folder above the target. The names are kept to the test's own folders.
func FuzzMergeStaysInside(f *testing.F) {
	for _, lines := range []string{
		"../kept", "OUT/kept", "a/../../kept", "a > ..\na/kept", "a > OUT\na/kept", "a > OUT/kept\na", "a > ..\na/", "a = ../kept\na",
		"a > ..\nb = a/kept", "a/\na > ..\na/new", "a/\nb > a\nb/c/\nb > ..", "../", "./\na/\na/b",
	} {
		f.Add(lines)
	}
	f.Fuzz(func(t *testing.T, lines string) {
		if strings.Count(lines, "..") > 2 || strings.HasPrefix(lines, "/") || strings.Contains(lines, "\n/") || strings.Contains(lines, " /") {
			t.Skip()
		}
		outside := filepath.Join(t.TempDir(), "out")
		kept := filepath.Join(outside, "kept")
		if os.Mkdir(outside, 0o700) != nil || os.WriteFile(kept, []byte("kept"), 0o600) != nil {
			t.Fatal("cannot make the files")
		}
		_ = Merge(tarOfLines(strings.ReplaceAll(lines, "OUT", outside)), filepath.Join(outside, "target"), nil)
		text, _ := os.ReadFile(kept)
		entries, _ := os.ReadDir(outside)
		folder, _ := os.Stat(outside)
		if file, _ := os.Stat(kept); string(text) != "kept" || len(entries) != 2 || folder.Mode().Perm() != 0o700 || file.Mode() != 0o600 {
			t.Errorf("the folder above has %v, with %q", entries, text)
		}
	})
}

func TestMergeKeepsWhatItDoesNotReplace(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "target")
	if err := Merge(tarOfLines("./\nold\nsub/file\nsame = sub/file"), dir, nil); err != nil {
		t.Fatal(err)
	}
	if err := os.Chmod(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	if err := Merge(tarOfLines("./\nsub/file > ../old"), dir, nil); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{".": "drwx------", "old": "-rwxr-xr-x", "same": "-rwxr-xr-x", "sub/file": "L"} {
		if info, err := os.Lstat(filepath.Join(dir, name)); err != nil || !strings.HasPrefix(info.Mode().String(), want) {
			t.Errorf("%s is %v, want %s: %v", name, info, want, err)
		}
	}
	if err := Merge(strings.NewReader("no tar"), dir, nil); err == nil {
		t.Error("text is taken for a tar")
	}
}

// meddler changes a folder as soon as the header of its file "a" is written.
type meddler struct {
	bytes.Buffer
	meddle func()
}

func (m *meddler) Write(b []byte) (int, error) {
	if bytes.HasPrefix(b, []byte("a\x00")) {
		m.meddle()
	}
	return m.Buffer.Write(b)
}

func TestAFolderInUseIsCopied(t *testing.T) {
	t.Chdir(t.TempDir())
	write := func(name, text string) error { return os.WriteFile(filepath.Join("from", name), []byte(text), 0o644) }
	if err := errors.Join(os.Mkdir("from", 0o755), os.Symlink("from", "link"), write("a", "log"), write("b", "gone"), write("c", "last")); err != nil {
		t.Fatal(err)
	}
	tar := &meddler{meddle: func() { _, _ = write("a", "log and more"), os.Remove("from/b") }}
	if err := errors.Join(Write(tar, "link"), Merge(tar, "to", nil)); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"a": "log", "b": "", "c": "last"} {
		if got, _ := os.ReadFile(filepath.Join("to", name)); string(got) != want {
			t.Errorf("%s has %q, want %q", name, got, want)
		}
	}
}
