package textfile_test

import (
	"errors"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"

	"allot.sh/allot/internal/textfile"
)

const clean = "name: café\n\nnote: 😀\n"

func utf16(t *testing.T, order unicode.Endianness, mark unicode.BOMPolicy, text string) string {
	t.Helper()
	encoded, err := unicode.UTF16(order, mark).NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func TestSavedFilesReadLikeCleanOnes(t *testing.T) {
	windows := strings.ReplaceAll(clean, "\n", "\r\n")
	for name, file := range map[string]string{
		"clean":           clean,
		"byte-order mark": "\ufeff" + clean,
		"UTF-16 LE":       utf16(t, unicode.LittleEndian, unicode.UseBOM, windows),
		"UTF-16 BE":       utf16(t, unicode.BigEndian, unicode.UseBOM, clean),
		"CRLF":            windows,
		"CRLF twice over": strings.ReplaceAll(clean, "\n", "\r\r\n"),
		"CR":              strings.ReplaceAll(clean, "\n", "\r"),
		"DOS end of file": windows + "\x1a",
	} {
		got, err := textfile.Read(iotest.OneByteReader(strings.NewReader(file)), 1<<10)
		if err != nil || string(got) != clean {
			t.Errorf("%s: got %q and %v", name, got, err)
		}
	}
}

func TestValidUTF8IsLeftAsItIs(t *testing.T) {
	for _, file := range []string{"", "a", "é", "the pod said \ufffd"} {
		got, err := textfile.Read(strings.NewReader(file), 1<<10)
		if err != nil || string(got) != file {
			t.Errorf("%q: got %q and %v", file, got, err)
		}
	}
}

func TestWhatIsNotTextIsRefusedWithItsPlace(t *testing.T) {
	wide := utf16(t, unicode.LittleEndian, unicode.UseBOM, "a\r\nbc")
	for name, c := range map[string]struct{ file, want string }{
		"Windows-1252":           {"a\r\nü caf\xe9\r\n", "line 2, column 6: not valid text"},
		"the same, after a mark": {"\ufeffcaf\xe9\n", "line 1, column 4: not valid text"},
		"UTF-8 cut short":        {"a\n\ncaf\xc3", "line 3, column 4: not valid text"},
		"UTF-16 cut short":       {wide + "d", "line 2, column 3: not valid text"},
		"half a surrogate pair":  {wide + "\x3d\xd8d\x00", "line 2, column 3: not valid text"},
		"UTF-16 with no mark":    {utf16(t, unicode.LittleEndian, unicode.IgnoreBOM, clean), "line 1, column 2: a zero byte"},
		"gzip":                   {"\x1f\x8b\x08\x00", "line 1, column 4: a zero byte, so this is not a text file"},
	} {
		got, err := textfile.Read(strings.NewReader(c.file), 1<<10)
		if got != nil || err == nil || !strings.HasPrefix(err.Error(), c.want) {
			t.Errorf("%s: got %q and %v, want the error %q", name, got, err, c.want)
		}
	}
}

func TestTheLimit(t *testing.T) {
	const limit = 16 << 10
	full := strings.Repeat("a", limit)
	if got, err := textfile.Read(strings.NewReader(full), limit); err != nil || string(got) != full {
		t.Errorf("a file at the limit gave %d bytes and %v", len(got), err)
	}
	if _, err := textfile.Read(strings.NewReader(full+"a"), limit); err == nil || err.Error() != "larger than the limit of 16 KiB" {
		t.Errorf("a file past the limit gave %v", err)
	}
}

func TestAFailedReadIsReported(t *testing.T) {
	failure := errors.New("the disk has gone")
	if _, err := textfile.Read(iotest.ErrReader(failure), 1<<10); !errors.Is(err, failure) {
		t.Errorf("got %v", err)
	}
}
