//go:build linux

package cell

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"runtime"
	"strconv"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"allot.sh/allot/internal/sandbox/machine"
)

// Hardware addresses never change either, so a restored sandbox's memory of its neighbour stays true.
var (
	// MAC is that of every sandbox.
	MAC     = net.HardwareAddr{2, 0, 0, 0, 77, 2}
	hostMAC = net.HardwareAddr{2, 0, 0, 0, 77, 1}
)

// network is a link whose host end lies in a namespace with nothing else in it. No
// packet can go further, so there is no firewall to get wrong. The namespaces have
// no names, and end with the worker.
type network struct{ outer, inner *os.File }

// inside runs a function on a thread that has entered a namespace, or a new one if that is nil.
func inside(namespace *os.File, do func() error) error {
	result := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		home, err := current()
		if err != nil {
			result <- err
			return
		}
		defer home.Close()
		if err = enter(namespace); err == nil {
			err = do()
		}
		if enter(home) == nil { // otherwise the thread ends with this goroutine
			runtime.UnlockOSThread()
		}
		result <- err
	}()
	return <-result
}

func current() (*os.File, error) { return os.Open("/proc/thread-self/ns/net") }

func enter(namespace *os.File) error {
	if namespace == nil {
		return unix.Unshare(unix.CLONE_NEWNET)
	}
	raw, err := namespace.SyscallConn()
	if err != nil {
		return err
	}
	closed := raw.Control(func(fd uintptr) { err = unix.Setns(int(fd), unix.CLONE_NEWNET) })
	return cmp.Or(closed, err)
}

func newNamespace(fill func() error) (namespace *os.File, err error) {
	err = inside(nil, func() error {
		// Spares a link its wait for an IPv6 address. The file is absent if the kernel has no IPv6.
		_ = os.WriteFile("/proc/sys/net/ipv6/conf/default/disable_ipv6", []byte("1"), 0)
		if namespace, err = current(); err != nil {
			return err
		}
		return fill()
	})
	if err != nil {
		err = fmt.Errorf("make the sandbox's network: %w", err)
	}
	return namespace, err
}

// raise gives the link eth0 its address and its one neighbour.
func raise(address, peer string, mac, peerMAC net.HardwareAddr) error {
	link, err := netlink.LinkByName("eth0")
	if err != nil {
		return err
	}
	return cmp.Or(
		netlink.LinkSetHardwareAddr(link, mac),
		netlink.AddrAdd(link, &netlink.Addr{IPNet: &net.IPNet{IP: net.ParseIP(address), Mask: net.CIDRMask(30, 32)}}),
		netlink.LinkSetUp(link),
		netlink.NeighAdd(&netlink.Neigh{LinkIndex: link.Attrs().Index, State: netlink.NUD_PERMANENT, IP: net.ParseIP(peer), HardwareAddr: peerMAC}))
}

func raiseHost() error { return raise(machine.HostAddress, machine.Address, hostMAC, MAC) }

// Veth makes the network, and returns the path of a namespace that holds the sandbox's end.
func (n *network) Veth() (path string, err error) {
	n.inner, err = newNamespace(func() error { return netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: 1}}) })
	if err != nil {
		return "", err
	}
	n.outer, err = newNamespace(func() error {
		veth := netlink.NewVeth(netlink.NewLinkAttrs())
		veth.Name, veth.PeerName, veth.PeerNamespace = "eth0", "eth0", netlink.NsFd(n.inner.Fd())
		return cmp.Or(netlink.LinkAdd(veth), raiseHost())
	})
	if err != nil {
		return "", err
	}
	err = inside(n.inner, func() error { return raise(machine.Address, machine.HostAddress, MAC, hostMAC) })
	return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), n.inner.Fd()), err
}

// Tap makes the network, and returns the sandbox's end for the caller to pass on and close.
func (n *network) Tap() (end *os.File, err error) {
	n.outer, err = newNamespace(func() error {
		tap := &netlink.Tuntap{
			LinkAttrs: netlink.LinkAttrs{Name: "eth0"}, Mode: netlink.TUNTAP_MODE_TAP,
			Flags: netlink.TUNTAP_NO_PI | netlink.TUNTAP_VNET_HDR, Queues: 1, NonPersist: true,
		}
		if err := netlink.LinkAdd(tap); err != nil {
			return err
		}
		end = tap.Fds[0]
		return raiseHost()
	})
	return end, err
}

// Dial implements machine.Machine.
func (n *network) Dial(ctx context.Context, port int) (conn net.Conn, err error) {
	err = inside(n.outer, func() error {
		conn, err = new(net.Dialer).DialContext(ctx, "tcp4", net.JoinHostPort(machine.Address, strconv.Itoa(port)))
		return err
	})
	return conn, err
}

// Listen implements machine.Machine.
func (n *network) Listen() (listener net.Listener, err error) {
	err = inside(n.outer, func() error {
		listener, err = new(net.ListenConfig).Listen(context.Background(), "tcp4", net.JoinHostPort(machine.HostAddress, machine.ProxyPort))
		return err
	})
	return listener, err
}

func (n *network) close() {
	n.outer.Close()
	n.inner.Close()
}
