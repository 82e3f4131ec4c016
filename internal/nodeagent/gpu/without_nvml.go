//go:build !nvml

package gpu

import "errors"

// Open fails in this build.
func Open() (Driver, error) {
	return nil, errors.New("this build of allot lacks NVML, which the node agent needs: use the container image, or build with cgo and `-tags nvml`")
}
