package snapshot

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"allot.sh/allot/internal/sandbox/fault"
)

type rig struct {
	*testing.T
	*Store
	random *rand.ChaCha8
}

func newRig(t *testing.T) rig {
	store, err := Open(t.Context(), t.TempDir())
	r := rig{t, store, rand.NewChaCha8([32]byte{})}
	r.must(err)
	return r
}

func (r rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r rig) bytes(n int) []byte {
	b := make([]byte, n)
	_, _ = r.random.Read(b)
	return b
}

func (r rig) upload(id string, content []byte, template, parent *Index) Copy {
	r.Helper()
	dir := r.TempDir()
	r.must(os.WriteFile(filepath.Join(dir, "pages"), content, 0o600))
	r.must(os.WriteFile(filepath.Join(dir, "empty"), nil, 0o600))
	c, err := Scan(id, dir)
	r.must(err)
	c.Index, err = r.Upload(r.Context(), c, template, parent)
	r.must(err)
	return c
}

func (r rig) fetch(id string, seed Copy) ([]byte, error) {
	dir := filepath.Join(r.TempDir(), "copy")
	if _, err := r.Fetch(r.Context(), id, Whole, dir, seed); err != nil {
		if _, left := os.Stat(dir); left == nil {
			r.Errorf("a failed fetch left its folder: %v", err)
		}
		return nil, err
	}
	return os.ReadFile(filepath.Join(dir, "pages"))
}

func (r rig) expect(id string, seed Copy, want []byte) {
	r.Helper()
	if got, err := r.fetch(id, seed); err != nil || !bytes.Equal(got, want) {
		r.Fatalf("%s comes back as %d other bytes: %v", id, len(got), err)
	}
}

// Generations of edits, with a collection after each, must lose nothing and stay small.
func TestOnlyChangesTravelAndGarbageGoes(t *testing.T) {
	r := newRig(t)
	content := slices.Concat(r.bytes(8<<20), make([]byte, 2<<20), r.bytes(100))
	template := r.upload("t/boot", content, nil, nil)
	collector, choose := Collector{Store: r.Store}, rand.New(r.random)
	var parent *Index
	for generation := range 12 {
		content = slices.Insert(slices.Clone(content), choose.IntN(2000)*page, r.bytes(page)...)
		copy(content[1<<20:], r.bytes(64<<10))
		id := fmt.Sprint("t/", generation)
		parent = r.upload(id, content, template.Index, parent).Index
		if sent := parent.Packs[id]; sent > 2<<20 {
			t.Fatalf("%d bytes travelled for a change of 68 KiB", sent)
		}
		_, err := collector.Collect(t.Context(), []string{"t/boot", id}, time.Now())
		r.must(err)
		r.expect(id, Copy{}, content)
		r.expect(id, template, content)
	}
	if objects, _ := filepath.Glob(r.dir + "/v1/t/*"); len(objects) != len(parent.Packs)+2 || len(parent.Packs) > 10 {
		t.Fatalf("the store has %v for the packs %v", objects, parent.Packs)
	}
}

// Stored snapshots are checked against their chunks' names, so those may never change.
func TestChunksAreNamedByBLAKE3(t *testing.T) {
	const ofOneZeroByte = "2d3adedff11b61f14c886e35afa036736dcd87a74d27b5c1510225d0f592e213" // from BLAKE3's test vectors
	r := newRig(t)
	hash, err := base64.RawStdEncoding.DecodeString(r.upload("t/s", []byte{0}, nil, nil).places(Whole)[0].Sum)
	if got := hex.EncodeToString(hash); err != nil || got != ofOneZeroByte {
		t.Errorf("the name is %s, want %s: %v", got, ofOneZeroByte, err)
	}
}

func TestDamageIsDetected(t *testing.T) {
	flip := func(b []byte) []byte { b[len(b)/2] ^= 1; return b }
	halve := func(b []byte) []byte { return b[:len(b)/2] }
	for name, spoil := range map[string]func([]byte) []byte{"flipped": flip, "halved": halve, "missing": nil} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			content := r.bytes(1 << 20)
			damage := func(path string) {
				whole, err := os.ReadFile(path)
				if r.must(err); spoil == nil {
					r.must(os.Remove(path))
				} else {
					r.must(os.WriteFile(path, spoil(whole), 0o600))
				}
			}
			for _, suffix := range []string{packSuffix, indexSuffix} {
				r.upload("t/a", content, nil, nil)
				damage(r.dir + "/v1/t/a" + suffix)
				if _, err := r.fetch("t/a", Copy{}); fault.CodeOf(err) != fault.Damaged {
					t.Errorf("%s: got %v", suffix, err)
				}
			}
			local := r.upload("t/b", content, nil, nil)
			damage(local.Dir + "/pages")
			_, err := r.Upload(t.Context(), local, nil, nil)
			if verdict := local.Verify(t.Context(), Whole); fault.CodeOf(verdict) != fault.Damaged || fault.CodeOf(err) != fault.Damaged {
				t.Errorf("a damaged copy verifies with %v and uploads with %v", verdict, err)
			}
			r.expect("t/b", local, content)
		})
	}
}

func TestCollectorWaitsAndSpares(t *testing.T) {
	r := newRig(t)
	for _, id := range []string{"t/late", "t/dead", "u/parent"} {
		r.upload(id, r.bytes(page), nil, nil)
	}
	c, now := Collector{Store: r.Store, Grace: time.Hour}, time.Now()
	for _, round := range []struct {
		after   time.Duration
		inUse   []string
		deleted int
	}{
		{0, nil, 0},
		{59 * time.Minute, []string{"t/late"}, 0},
		{61 * time.Minute, []string{"u/unreadable"}, 2}, // only t/dead
	} {
		if deleted, _ := c.Collect(t.Context(), round.inUse, now.Add(round.after)); deleted != round.deleted {
			t.Fatalf("after %v, %d objects were deleted", round.after, deleted)
		}
	}
	if _, err := r.fetch("t/dead", Copy{}); err == nil {
		t.Fatal("the wrong objects were deleted")
	}
}

func FuzzParseIndex(f *testing.F) {
	f.Add([]byte(`{"version":1,"id":"a","files":[{"name":"x","chunks":[{"size":1,"packed":1}]}]}`))
	f.Add([]byte(`{"version":1,"id":"a","files":[{"name":"../x"}]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		index, err := parseIndex("a", text)
		if err != nil {
			return
		}
		for _, p := range (Copy{"/dir", index}).places(Whole) {
			if filepath.Dir(p.path) != "/dir" && p.path != "/dir" || p.Size > maxChunk {
				t.Fatalf("accepted %+v", p)
			}
		}
	})
}
