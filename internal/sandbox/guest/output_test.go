package guest

import (
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// Each byte of a script writes to a stream. What is read back must be the end of a plain log of all that.
func FuzzOutput(f *testing.F) {
	f.Add([]byte{0, 1, 1, 2, 255}, uint32(3))
	f.Add(slices.Repeat([]byte{255, 254, 7, 200, 200}, 40), uint32(0))
	f.Add(slices.Repeat([]byte{251}, 99), uint32(3_000_000))
	f.Fuzz(func(t *testing.T, script []byte, from uint32) {
		o, random := newOutput(), rand.NewChaCha8([32]byte{})
		var text, streams []byte
		for _, step := range script[:min(len(script), 300)] {
			piece := make([]byte, 1+int(step)*127)
			_, _ = random.Read(piece)
			o.write([]Event{{Stdout: piece}, {Stderr: piece}}[step%2])
			text, streams = append(text, piece...), append(streams, slices.Repeat([]byte{step % 2}, len(piece))...)
		}
		o.finish(Event{ExitCode: new(0)})
		offset := min(int64(from), int64(len(text)))
		r, _ := o.attach("", offset)
		for {
			e, _ := o.read(t.Context(), r, make([]byte, maxEvent))
			if e.ExitCode != nil {
				break
			}
			if want := max(0, int64(len(text))-MaxOutput-offset); e.Dropped != want {
				t.Fatalf("at %d, %d bytes are dropped, want %d", offset, e.Dropped, want)
			}
			got, other := slices.Concat(e.Stdout, e.Stderr), byte(min(1, len(e.Stdout)))
			if offset += e.Dropped; !slices.Equal(got, text[offset:e.Offset]) || slices.Contains(streams[offset:e.Offset], other) {
				t.Fatalf("the bytes from %d to %d are wrong, or of the wrong stream", offset, e.Offset)
			}
			offset = e.Offset
		}
		if offset != int64(len(text)) {
			t.Fatalf("it ends at %d of %d", offset, len(text))
		}
	})
}

func TestAProcessWaitsForItsReaderButNotForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := newOutput()
		r, _ := o.attach("ada", 0)
		go func() {
			for range 3 * MaxOutput / maxEvent {
				o.write(Event{Stdout: make([]byte, maxEvent)})
			}
		}()
		expect := func(when string, want int64) {
			t.Helper()
			synctest.Wait()
			if end, _ := o.state(); end != want {
				t.Fatalf("%s, %d bytes have been written, want %d", when, end, want)
			}
		}
		o.read(t.Context(), r, make([]byte, 100_000))
		time.Sleep(time.Hour)
		expect("with no receipt", MaxOutput)
		o.receive(Receipt{"ada", maxEvent})
		expect("after a receipt", MaxOutput+maxEvent)
		o.detach(r)
		time.Sleep(29 * time.Second)
		expect("soon after a cut", MaxOutput+maxEvent)
		r, _ = o.attach("ada", 2*maxEvent)
		time.Sleep(time.Hour)
		expect("once the reader is back", MaxOutput+2*maxEvent)
		o.detach(r)
		time.Sleep(31 * time.Second)
		expect("long after a cut", 3*MaxOutput)
	})
}
