package guest

import (
	"io"
	"net"
	"net/http"
	"strconv"

	"allot.sh/allot/internal/sandbox/fault"
)

// relayToLoopback joins the worker's connection to a server that listens only on localhost, as most dev servers do.
func relayToLoopback(w http.ResponseWriter, r *http.Request) error {
	port, err := numberParameter(r, "port", 0, 1)
	if err != nil {
		return err
	}
	var server net.Conn
	for _, host := range []string{"127.0.0.1", "::1"} {
		if server, err = new(net.Dialer).DialContext(r.Context(), "tcp", net.JoinHostPort(host, strconv.FormatInt(port, 10))); err == nil {
			break
		}
	}
	if err != nil {
		return fault.Unreachable.Errorf("%v", err)
	}
	defer func() { _ = server.Close() }()
	worker, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return err
	}
	defer func() { _ = worker.Close() }()
	go func() {
		_, _ = io.Copy(server, worker)
		_ = server.Close()
	}()
	if _, err := io.WriteString(worker, Relaying); err == nil {
		_, _ = io.Copy(worker, server)
	}
	return nil
}
