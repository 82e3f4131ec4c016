package infiniband

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"allot.sh/allot/internal/topology"
)

// runTimeout is several times what a sweep of the largest subnets takes.
const runTimeout = 10 * time.Minute

// Run runs ibnetdiscover, or a command that ends in running it, and returns its output.
func Run(ctx context.Context, command []string, warn topology.Warn) (topology.Input, error) {
	ctx, cancel := context.WithTimeout(ctx, runTimeout)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, time.Second
	err := cmd.Run()
	said, _, _ := strings.Cut(strings.TrimSpace(stderr.String()), "\n")
	name := strings.Join(command, " ")
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return topology.Input{}, fmt.Errorf("%s is not installed: ibnetdiscover comes with infiniband-diags, and --input reads a saved dump", command[0])
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return topology.Input{}, fmt.Errorf("%s did not finish in %v", name, runTimeout)
	case err != nil:
		return topology.Input{}, fmt.Errorf("%s failed (%w): %.300s", name, err, topology.Printable(said))
	case said != "":
		warn("%s said: %.300s", name, said)
	}
	return topology.Input{Name: "the output of " + name, Reader: &stdout}, nil
}
