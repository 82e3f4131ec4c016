// Package contain keeps a fault of the read side from ending the scheduler that shares its process.
package contain

import (
	"fmt"
	"runtime/debug"
)

// Panic calls do. If that panics, it returns an error with the panic's value and stack, which is for a log and not for a viewer.
func Panic(do func()) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v\n%s", value, debug.Stack())
		}
	}()
	do()
	return nil
}
