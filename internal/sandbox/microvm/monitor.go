//go:build linux

package microvm

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

var errMonitorClosed = errors.New("QEMU closed its monitor")

// monitor speaks QEMU's machine protocol, QMP.
type monitor struct {
	conn    *net.UnixConn
	replies *json.Decoder
	status  string // of the latest migration
}

// socketPair returns one end for this process and one for QEMU.
func socketPair() (*net.UnixConn, *os.File, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	ours, theirs := os.NewFile(uintptr(ends[0]), "socket"), os.NewFile(uintptr(ends[1]), "socket")
	defer ours.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		theirs.Close()
		return nil, nil, err
	}
	return conn.(*net.UnixConn), theirs, nil
}

func (v *vm) newMonitor() (*os.File, error) {
	conn, theirs, err := socketPair()
	if err == nil {
		v.monitor = &monitor{conn: conn, replies: json.NewDecoder(conn)}
	}
	return theirs, err
}

func (m *monitor) greet(ctx context.Context) error {
	if err := m.call(ctx, "qmp_capabilities", "{}", nil); err != nil {
		return err
	}
	return m.call(ctx, "migrate-set-capabilities", `{"capabilities":[{"capability":"x-ignore-shared","state":true}]}`, nil)
}

// call runs a command, and passes a file with it unless that is nil.
func (m *monitor) call(ctx context.Context, command, arguments string, file *os.File) error {
	deadline, _ := ctx.Deadline()
	var rights []byte
	if file != nil {
		rights = unix.UnixRights(int(file.Fd()))
	}
	err := m.conn.SetDeadline(deadline)
	if err == nil {
		_, _, err = m.conn.WriteMsgUnix(fmt.Appendf(nil, `{"execute":%q,"arguments":%s}`, command, arguments), rights, nil)
	}
	for err == nil {
		var reply struct { // or the greeting, or an event
			Return *struct{ Status string }
			Error  *struct{ Desc string }
		}
		if err = m.replies.Decode(&reply); reply.Error != nil {
			return fmt.Errorf("QEMU refuses %s: %s", command, reply.Error.Desc)
		} else if reply.Return != nil {
			m.status = reply.Return.Status
			return nil
		}
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return fmt.Errorf("QEMU does not answer %s", command)
	}
	return errMonitorClosed
}

// migrate sends or receives the state of the machine's devices.
func (m *monitor) migrate(ctx context.Context, command string, transfer func(io.ReadWriter) error) error {
	stream, theirs, err := socketPair()
	if err != nil {
		return err
	}
	err = m.call(ctx, "getfd", `{"fdname":"stream"}`, theirs)
	if theirs.Close(); err == nil {
		err = m.call(ctx, command, `{"uri":"fd:stream"}`, nil)
	}
	if deadline, _ := ctx.Deadline(); err == nil {
		err = cmp.Or(stream.SetDeadline(deadline), transfer(stream))
	}
	_ = stream.Close()
	for ; err == nil; time.Sleep(2 * time.Millisecond) {
		switch err = m.call(ctx, "query-migrate", "{}", nil); m.status {
		case "completed":
			return err
		case "failed":
			return errors.New("QEMU cannot move the machine's state")
		}
	}
	return err
}
