//go:build !linux

package snapshot

// Uncache does nothing here.
func Uncache(string) {}
