package worker

import (
	"context"
	"fmt"
	"io"
	"net"

	"allot.sh/allot/internal/sandbox/guest"
	"allot.sh/allot/internal/sandbox/machine"
)

// dialLoopback has the guest relay a connection to a port on the sandbox's own localhost, if it can.
func (n *run) dialLoopback(ctx context.Context, port int) (conn net.Conn, ok bool) {
	conn, err := n.Dial(ctx, machine.GuestPort)
	if err != nil {
		return nil, false
	}
	stayOpen := context.AfterFunc(ctx, func() { _ = conn.Close() })
	answer := make([]byte, len(guest.Relaying))
	if _, err = fmt.Fprintf(conn, "POST /loopback?port=%d HTTP/1.1\r\nHost: sandbox\r\n\r\n", port); err == nil {
		_, err = io.ReadFull(conn, answer) // any refusal is longer
	}
	if !stayOpen() || err != nil || string(answer) != guest.Relaying {
		_ = conn.Close()
		return nil, false
	}
	return conn, true
}
