package guest

import (
	"bytes"
	"context"
	"encoding/binary"
	"math"
	"testing"
)

type fakeMemory []byte

func (m fakeMemory) ReadAt(b []byte, at int64) (int, error)  { return bytes.NewReader(m).ReadAt(b, at) }
func (m fakeMemory) WriteAt(b []byte, at int64) (int, error) { return copy(m[at:], b), nil }

func backdateAll(ctx context.Context, memory processMemory, heap span, buffer []byte) {
	for _, address := range search(ctx, memory, heap, buffer) {
		backdate(memory, address)
	}
}

func TestAnAddressWithNoGeneratorIsLeftAlone(t *testing.T) {
	other := drbg{1, 1, 3, 256, 1.7e9, 3600, [2]uint32{2, 7}}
	before, _ := binary.Append(nil, binary.LittleEndian, other)
	for _, address := range []int64{0, 8, 1000} {
		heap := fakeMemory(bytes.Clone(before))
		if backdate(heap, address); !bytes.Equal(heap, before) {
			t.Errorf("at %d, %x has become %x", address, before, heap)
		}
	}
}

func TestOnlyPrimaryGeneratorsAreBackdatedWhereverTheyLie(t *testing.T) {
	primary := drbg{math.MaxInt32, math.MaxInt32, 3, 256, 1.7e9, 3600, [2]uint32{2, 7}}
	backdated, ofAThread := primary, primary
	backdated.SeededAt, backdated.Counters = 0, [2]uint32{3, 8}
	ofAThread.MaxRequests, ofAThread.MaxAge = 1<<16, 420
	const size = 512
	heapWith := func(d drbg, at int) fakeMemory {
		heap := fakeMemory(bytes.Repeat(drbgPrefix, size/len(drbgPrefix))) // a near miss everywhere
		if _, err := binary.Encode(heap[at:], binary.LittleEndian, d); err != nil {
			t.Fatal(err)
		}
		return heap
	}
	for at := 0; at+drbgSize <= size; at += 4 {
		for before, after := range map[drbg]drbg{primary: backdated, backdated: backdated, ofAThread: ofAThread} {
			if at%8 != 0 {
				after = before
			}
			heap := heapWith(before, at)
			if backdateAll(t.Context(), heap, span{0, size}, make([]byte, 128)); !bytes.Equal(heap, heapWith(after, at)) {
				t.Errorf("%+v at %d has not become %+v, with nothing else changed", before, at, after)
			}
		}
	}
}

func FuzzSearchingAHeap(f *testing.F) {
	f.Add(append(drbgPrefix, 1, 2, 3))
	f.Fuzz(func(t *testing.T, content []byte) {
		heap := fakeMemory(bytes.Clone(content))
		backdateAll(t.Context(), heap, span{0, int64(len(heap)) + 100}, make([]byte, 64))
		if !bytes.Equal(heap, content) && !bytes.Contains(content, binary.LittleEndian.AppendUint64(nil, 3600)) {
			t.Errorf("%x has become %x", content, heap)
		}
	})
}
