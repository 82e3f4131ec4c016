package snapshot

import (
	"os"

	"golang.org/x/sys/unix"
)

// Uncache tells the kernel that a file will not be read again soon.
func Uncache(path string) {
	if file, err := os.Open(path); err == nil {
		_ = unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED) // only advice
		file.Close()
	}
}
