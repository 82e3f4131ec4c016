package egress

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// Public is the operator's rule unless it gives others. It opens every public address.
const Public = "*:*"

var (
	errTemplate = errors.New("the template's egress rules do not allow it")
	errOperator = errors.New("the operator's egress rules do not allow it")
)

// Policy lets a sandbox connect only where both its template's rules and the operator's allow.
type Policy struct{ Template, Operator Rules }

// destination is where a connection is about to go.
type destination struct {
	host    string     // as the sandbox gave it
	address netip.Addr // that it led to, made plain
	port    uint16
	own     bool // the address is the worker's
}

func (d destination) public() bool { return !d.own && !isClosed(single(d.address)) }

// checkLookup judges a name before it is looked up, since the query itself could carry data out.
func (p Policy) checkLookup(host string, port uint16) error {
	switch {
	case !p.Template.names(host, port):
		return errTemplate
	case !p.Operator.names(host, port):
		return errOperator
	}
	return nil
}

// checkDial judges the address that is really dialled. A name opens only public ones, since its owner can point it anywhere.
func (p Policy) checkDial(d destination) error {
	byName := func(rules Rules) bool { return d.public() && rules.names(d.host, d.port) }
	holds := func(r rule) bool { return r.network.Contains(d.address) && r.covers(d.port) }
	// The operator must mean what is not public: 0.0.0.0/0 opens no private address, and 10.0.0.0/8 not the worker's own.
	means := func(r rule) bool {
		if d.own && !d.address.IsLoopback() {
			return holds(r) && r.network.IsSingleIP()
		}
		return holds(r) && (d.public() || isClosed(r.network))
	}
	switch {
	case !byName(p.Template) && !slices.ContainsFunc(p.Template, holds):
		return errTemplate
	case !byName(p.Operator) && !slices.ContainsFunc(p.Operator, means):
		return errOperator
	}
	return nil
}

// Check refuses a rule of the template that can never open anything.
func (p Policy) Check() error {
	listsLoopback := slices.ContainsFunc(p.Template, func(r rule) bool { return r.network.Addr().IsLoopback() })
	for _, r := range p.Template {
		isLocalhost := r.host == "localhost" || strings.HasSuffix(r.host, ".localhost")
		switch {
		case isLocalhost && !listsLoopback:
			return fmt.Errorf("%.80q can never open anything: a name opens only public addresses, and a sandbox needs no rule for its own ports", r.text)
		case slices.ContainsFunc(p.Operator, r.meets):
		case r.host == "" && isClosed(r.network):
			return fmt.Errorf("%.80q can never open anything: it is not public, and is closed until the operator lists it in the workers' --egress", r.text)
		default:
			return fmt.Errorf("%.80q can never open anything: the operator's --egress allows only %.500s", r.text, p.Operator)
		}
	}
	return nil
}

// meets reports whether some destination passes both a template's rule and one of the operator's.
func (r rule) meets(operator rule) bool {
	switch {
	case r.port != 0 && !operator.covers(r.port):
		return false
	case r.host != "" && operator.host != "":
		return r.matches(operator.host) || operator.matches(r.host)
	case r.host != "":
		return r.host == "*" && !isClosed(operator.network)
	case operator.host != "":
		return operator.host == "*" && !isClosed(r.network)
	}
	return r.network.Overlaps(operator.network) && (!isClosed(r.network) || isClosed(operator.network))
}
