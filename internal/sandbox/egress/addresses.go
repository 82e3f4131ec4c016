package egress

import (
	"net"
	"net/netip"
)

// closed has the addresses that are not public: loopback, link-local, private, CGNAT, multicast and reserved ones.
var closed = prefixes(
	"0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12", "192.0.0.0/24", "192.168.0.0/16",
	"198.18.0.0/15", "224.0.0.0/3",
	"168.63.129.16/32",             // on Azure, the host of the virtual machine
	"::/3", "4000::/2", "8000::/1", // all of IPv6 but 2000::/3
	"2001::/32", "2002::/16", // Teredo and 6to4, which lead to any IPv4 address
)

var nat64 = netip.MustParsePrefix("64:ff9b::/96")

func prefixes(texts ...string) (networks []netip.Prefix) {
	for _, text := range texts {
		networks = append(networks, netip.MustParsePrefix(text))
	}
	return networks
}

// plain returns the IPv4 address that a mapped or a NAT64 address stands for, and any other without its zone.
func plain(address netip.Addr) netip.Addr {
	address = address.Unmap().WithZone("")
	if nat64.Contains(address) {
		return netip.AddrFrom4([4]byte(address.AsSlice()[12:]))
	}
	return address
}

// plainNetwork is plain for a network.
func plainNetwork(network netip.Prefix) netip.Prefix {
	const beforeIPv4 = 96
	if address := plain(network.Addr()); address.Is4() && network.Bits() >= beforeIPv4 {
		network = netip.PrefixFrom(address, network.Bits()-beforeIPv4)
	}
	return network.Masked()
}

func single(address netip.Addr) netip.Prefix { return netip.PrefixFrom(address, address.BitLen()) }

// isClosed reports whether a network has no public address.
func isClosed(network netip.Prefix) bool {
	for _, c := range closed {
		if c.Bits() <= network.Bits() && c.Contains(network.Addr()) {
			return true
		}
	}
	return false
}

// isOwn reports whether an address is this machine's, or may be.
func isOwn(address netip.Addr) bool {
	addresses, err := net.InterfaceAddrs()
	for _, own := range addresses {
		if network, ok := own.(*net.IPNet); ok && network.IP.Equal(address.AsSlice()) {
			return true
		}
	}
	return err != nil
}
