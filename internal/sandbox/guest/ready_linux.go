package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"
)

// settleTime is how long a command that has no probe is given to fail.
const settleTime = 500 * time.Millisecond

// awaitReady fails if a command ends badly, or a helper does not get ready in time.
func (k *keeper) awaitReady(ctx context.Context, c *container, ended <-chan exit) error {
	probed, pause := c.Port != 0 || len(c.ReadyCommand) > 0, 25*time.Millisecond
	switch {
	case !probed:
		pause = settleTime
	case c.Name == "":
		return nil // the worker probes it, from outside
	}
	ctx, cancel := context.WithTimeout(ctx, max(c.ReadyTimeout, 2*pause))
	defer cancel()
	for last := context.DeadlineExceeded; ; {
		select {
		case e := <-ended:
			if !e.succeeded() || c.Port != 0 {
				return errors.New(e.describe(c.whose("command"), ""))
			}
			ended = nil
		case <-time.After(pause):
		}
		err := k.probe(ctx, c)
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			log := c.log.String()
			return fmt.Errorf("the container %s is not ready after %v: %w\n%s", c.Name, c.ReadyTimeout, last, log[max(0, len(log)-lastWords):])
		}
		last = err
	}
}

func (k *keeper) probe(ctx context.Context, c *container) error {
	switch {
	case len(c.ReadyCommand) > 0:
		if e := k.runBeside(ctx, c, c.ReadyCommand); !e.succeeded() {
			return errors.New(e.describe("ready.command", ""))
		}
	case c.Port != 0:
		return probePort(ctx, c.Port, c.ReadyPath)
	}
	return nil
}

// probePort does without an HTTP client, which would make every sandbox's guest much larger.
func probePort(ctx context.Context, port int, path string) error {
	address := fmt.Sprint("127.0.0.1:", port)
	conn, err := new(net.Dialer).DialContext(ctx, "tcp4", address)
	if err != nil {
		return fmt.Errorf("nothing listens on %s", address)
	}
	defer func() { _ = conn.Close() }()
	if path == "" {
		return nil
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	target, err := url.ParseRequestURI(path)
	if err != nil {
		return err
	}
	fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: %s\r\nConnection: close\r\n\r\n", target.RequestURI(), address)
	var protocol string
	var status int
	if _, err := fmt.Fscan(io.LimitReader(conn, 64), &protocol, &status); err != nil {
		return fmt.Errorf("%s does not answer in HTTP", address)
	}
	if status >= http.StatusBadRequest {
		return fmt.Errorf("ready.path gives the status %d", status)
	}
	return nil
}
