// Package egress is a sandbox's only way out: an HTTP proxy that knows its template's rules and the operator's.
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

var hostPattern = regexp.MustCompile(`^(\*|(\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*)$`)

// Rules say where a sandbox may connect.
type Rules []rule

type rule struct {
	text    string // as it was written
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
		r.network = single(plain(address))
	} else if network, err := netip.ParsePrefix(host); err == nil {
		r.network = plainNetwork(network)
	} else {
		r.host = host
	}
	r.text = text
	return r, r.network.IsValid() || hostPattern.MatchString(host)
}

func (rules Rules) String() string {
	var texts []string
	for _, r := range rules {
		texts = append(texts, r.text)
	}
	return "[" + strings.Join(texts, ", ") + "]"
}

// names reports whether a rule gives the host by name. Of the names, only * stands for an address too.
func (rules Rules) names(host string, port uint16) bool {
	_, notAddress := netip.ParseAddr(host)
	host = strings.TrimSuffix(strings.ToLower(host), ".")
	return slices.ContainsFunc(rules, func(r rule) bool {
		return r.covers(port) && (r.host == "*" || notAddress != nil && r.matches(host))
	})
}

func (r rule) matches(name string) bool {
	suffix, wild := strings.CutPrefix(r.host, "*")
	return r.host != "" && (r.host == name || wild && strings.HasSuffix(name, suffix))
}

func (r rule) covers(port uint16) bool { return r.port == 0 || r.port == port }
