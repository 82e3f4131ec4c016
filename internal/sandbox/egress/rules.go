// Package egress is a sandbox's only way out: an HTTP proxy that knows its template's rules.
package egress

import (
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const maxRules = 256

var (
	hostPattern = regexp.MustCompile(`^(\*|(\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*)$`)
	// Neither private nor public: carriers and clusters number their own hosts here, or translate to IPv4.
	notPublic = []netip.Prefix{
		netip.MustParsePrefix("0.0.0.0/8"), netip.MustParsePrefix("100.64.0.0/10"), netip.MustParsePrefix("192.0.0.0/24"),
		netip.MustParsePrefix("198.18.0.0/15"), netip.MustParsePrefix("240.0.0.0/4"), netip.MustParsePrefix("64:ff9b::/32"),
	}
)

// Rules say where a sandbox may connect.
type Rules []rule

type rule struct {
	host    string // a name, "*.suffix" or "*"; empty if network is set
	network netip.Prefix
	port    uint16 // zero for any
}

// Parse reads rules of the form HOST:PORT. HOST is a name, *.SUFFIX, *, an address or
// a network such as 10.0.0.0/8. PORT may be *.
func Parse(texts []string) (Rules, error) {
	if len(texts) > maxRules {
		return nil, fmt.Errorf("there may be %d rules at most", maxRules)
	}
	var rules Rules
	for _, text := range texts {
		r, ok := parseRule(text)
		if !ok {
			return nil, fmt.Errorf("%.80q is not a rule such as example.com:443, *.example.com:443 or 10.0.0.0/8:*", text)
		}
		rules = append(rules, r)
	}
	return rules, nil
}

func parseRule(text string) (r rule, ok bool) {
	host, port, err := net.SplitHostPort(strings.ToLower(text))
	if err != nil {
		return r, false
	}
	if port != "*" {
		number, err := strconv.ParseUint(port, 10, 16)
		if r.port = uint16(number); err != nil || number == 0 {
			return r, false
		}
	}
	if address, err := netip.ParseAddr(host); err == nil {
		r.network = netip.PrefixFrom(address.Unmap(), address.Unmap().BitLen())
	} else if r.network, err = netip.ParsePrefix(host); err != nil {
		r.host = host
	}
	return r, r.network.IsValid() || hostPattern.MatchString(host)
}

// names reports whether a rule gives the host by name.
func (rules Rules) names(host string, port uint16) bool {
	host = strings.TrimSuffix(strings.ToLower(host), ".")
	return slices.ContainsFunc(rules, func(r rule) bool {
		suffix, wild := strings.CutPrefix(r.host, "*")
		return r.host != "" && r.covers(port) && (r.host == host || wild && strings.HasSuffix(host, suffix))
	})
}

func (r rule) covers(port uint16) bool { return r.port == 0 || r.port == port }

// allows judges an address that host resolved to. A name opens only public addresses
// that are not the worker's own, since its owner can point it anywhere.
func (rules Rules) allows(host string, to netip.AddrPort, own func(netip.Addr) bool) bool {
	address := to.Addr().Unmap().WithZone("")
	if slices.ContainsFunc(rules, func(r rule) bool { return r.network.Contains(address) && r.covers(to.Port()) }) {
		return true
	}
	public := address.IsGlobalUnicast() && !address.IsPrivate() &&
		!slices.ContainsFunc(notPublic, func(p netip.Prefix) bool { return p.Contains(address) })
	return public && rules.names(host, to.Port()) && !own(address)
}
