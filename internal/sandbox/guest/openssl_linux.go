package guest

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
)

// OpenSSL draws on the kernel only when a process's id has changed, or its generator has served long enough. Neither is
// so in a copy, and no setting or signal asks for it. So the guest finds each primary generator in the heap and
// backdates it. OpenSSL then reseeds by its own means, before it gives out another byte. No key is read or written.

// drbg is a run of fields that OpenSSL's generators have had since version 1.1.1, on a 64-bit machine.
type drbg struct {
	MaxPersonalization, MaxInput uint64
	Requests, MaxRequests        uint32
	SeededAt, MaxAge             int64 // in seconds
	// One of these, by version, counts reseeds, and has each thread's generators follow when it changes.
	// The other is a flag that need only not be zero, or is set anew before it is used.
	Counters [2]uint32
}

const (
	drbgSize       = 48
	seededAtOffset = 24
)

// drbgPrefix is the first two fields, which never change.
var drbgPrefix = bytes.Repeat([]byte{0xff, 0xff, 0xff, 0x7f, 0, 0, 0, 0}, 2)

func (d drbg) isSeededPrimary() bool {
	const year2020, year2200 = 1577836800, 7258118400
	return d.MaxRequests == 256 && d.Requests <= d.MaxRequests && d.MaxAge == 3600 && year2020 < d.SeededAt && d.SeededAt < year2200
}

// span is a range of addresses.
type span struct{ begin, end int64 }

// processMemory is /proc/PID/mem.
type processMemory interface {
	io.ReaderAt
	io.WriterAt
}

// findGenerators reads every heap, so it is slow. It fails only if the context ends first, and then returns what it has found.
func findGenerators(ctx context.Context) (*Generators, error) {
	found, buffer := &Generators{ByProcess: map[int][]int64{}}, make([]byte, 128<<10)
	for _, pid := range allProcesses() {
		withMemory(pid, func(memory processMemory) {
			for _, heap := range heaps(memory, readMappings(pid)) {
				if addresses := search(ctx, memory, heap, buffer); addresses != nil {
					found.ByProcess[pid] = append(found.ByProcess[pid], addresses...)
				}
			}
		})
	}
	return found, ctx.Err()
}

func (g *Generators) reseed() {
	for pid, addresses := range g.ByProcess {
		withMemory(pid, func(memory processMemory) {
			for _, address := range addresses {
				backdate(memory, address)
			}
		})
	}
}

// withMemory does nothing if the process has gone.
func withMemory(pid int, use func(processMemory)) {
	if memory, err := os.OpenFile(fmt.Sprintf("/proc/%d/mem", pid), os.O_RDWR, 0); err == nil {
		defer memory.Close()
		use(memory)
	}
}

func search(ctx context.Context, memory io.ReaderAt, heap span, buffer []byte) (found []int64) {
	// Reads overlap so that each aligned place is whole in exactly one.
	step := int64(len(buffer) - drbgSize + 8)
	for address := heap.begin; address < heap.end && ctx.Err() == nil; address += step {
		n, _ := memory.ReadAt(buffer[:min(int64(len(buffer)), heap.end-address)], address) // a heap may shrink meanwhile
		for at := 0; ; at++ {
			skipped := bytes.Index(buffer[at:n], drbgPrefix)
			if at += skipped; skipped < 0 || at+drbgSize > n {
				break
			}
			if _, isPrimary := decodePrimary(buffer[at : at+drbgSize]); isPrimary && at%8 == 0 {
				found = append(found, address+int64(at))
			}
		}
	}
	return found
}

func decodePrimary(content []byte) (d drbg, isPrimary bool) {
	_, err := binary.Decode(content, binary.LittleEndian, &d)
	return d, err == nil && bytes.HasPrefix(content, drbgPrefix) && d.isSeededPrimary()
}

// backdate changes nothing unless a generator is still at the address.
func backdate(memory processMemory, address int64) {
	content := make([]byte, drbgSize)
	n, _ := memory.ReadAt(content, address)
	d, isPrimary := decodePrimary(content[:n])
	if !isPrimary {
		return
	}
	d.SeededAt, d.Counters = 0, [2]uint32{d.Counters[0] + 1, d.Counters[1] + 1}
	changed, _ := binary.Append(nil, binary.LittleEndian, d)                // its size is fixed
	_, _ = memory.WriteAt(changed[seededAtOffset:], address+seededAtOffset) // fails only if the process has gone
}

// heaps returns where the C library keeps small allocations. Reading all memory would be slow, and would make pages that were never used.
func heaps(memory io.ReaderAt, mappings []mapping) (found []span) {
	musl := slices.ContainsFunc(mappings, func(m mapping) bool { return strings.Contains(m.path, "ld-musl") })
	for _, m := range mappings {
		switch whole := (span{m.begin, m.end}); {
		case m.permissions != "rw-p" || m.resident == 0:
		case m.path == "[heap]":
			found = append(found, whole)
		case musl && 2*m.resident >= m.end-m.begin: // it fills small mappings, and the gaps after programs' own data
			found = append(found, whole)
		case !musl && m.path == "":
			found = append(found, threadHeaps(memory, whole)...)
		}
	}
	return found
}

// threadHeaps finds the heaps that glibc makes for threads. Each is aligned to its greatest size, and begins with a header.
func threadHeaps(memory io.ReaderAt, within span) (found []span) {
	const greatest, page = 64 << 20, 4096
	for address := (within.begin + greatest - 1) / greatest * greatest; address < within.end; address += greatest {
		var h struct{ Arena, Previous, Size, Writable int64 }
		if binary.Read(io.NewSectionReader(memory, address, page), binary.LittleEndian, &h) != nil {
			break
		}
		arenaFollowsHeader := h.Arena > greatest && h.Arena%greatest < page
		if arenaFollowsHeader && h.Previous%greatest == 0 && h.Writable%page == 0 && 0 < h.Size && h.Size <= h.Writable && h.Writable <= greatest {
			found = append(found, span{address, min(address+h.Size, within.end)})
		}
	}
	return found
}
