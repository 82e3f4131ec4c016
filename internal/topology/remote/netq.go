package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"allot.sh/allot/internal/topology"
)

const hostTier = -1

type netq struct {
	client
	Options
	username, password string
	wiring             topology.Wiring
}

type netqSession struct {
	Token    string `json:"access_token"`
	Premises []struct {
		ID     int64 `json:"opid"`
		Active bool  `json:"config_key_viewed"`
	} `json:"premises"`
}

type netqDevice struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	Tier *int   `json:"tier"`
}

type netqGraph struct {
	Groups []struct {
		Devices []netqDevice `json:"compounded_nodes"`
	} `json:"nodes"`
	Links []struct {
		ID string `json:"id"`
	} `json:"links"`
}

// NetQ reads the link graph of every active premises, and the NVLink domains of NMX.
func NetQ(ctx context.Context, o Options) (*topology.Model, error) {
	c, err := o.client()
	if err != nil {
		return nil, err
	}
	n := &netq{client: c, Options: o, username: os.Getenv("NETQ_USERNAME"), password: os.Getenv("NETQ_PASSWORD")}
	if o.Endpoint == "" || n.username == "" || n.password == "" {
		return nil, errors.New("NetQ needs --endpoint, and NETQ_USERNAME and NETQ_PASSWORD in the environment")
	}
	login, _ := json.Marshal(map[string]string{"username": n.username, "password": n.password})
	session, err := n.session(ctx, request{http.MethodPost, n.endpoint("") + "/api/netq/auth/v1/login", "application/json", string(login), nil})
	if err != nil {
		return nil, fmt.Errorf("NetQ login: %w", err)
	}
	for _, premises := range session.Premises {
		if !premises.Active {
			continue
		}
		if err := n.readPremises(ctx, session.Token, premises.ID); err != nil {
			return nil, fmt.Errorf("NetQ premises %d: %w", premises.ID, err)
		}
	}
	m, err := n.wiring.Model(o.Warn)
	if err != nil {
		return nil, fmt.Errorf("NetQ: %w", err)
	}
	return m.WithDomains(n.domains(ctx, m))
}

func (n *netq) session(ctx context.Context, r request) (s netqSession, err error) {
	if _, err = n.call(ctx, r, json.Unmarshal, &s); err == nil && s.Token == "" {
		err = errors.New("the reply has no access token")
	}
	return s, err
}

func (n *netq) readPremises(ctx context.Context, token string, id int64) error {
	session, err := n.session(ctx, request{method: http.MethodGet, url: fmt.Sprint(n.endpoint(""), "/api/netq/auth/v1/select/opid/", id), sign: bearer(token)})
	if err != nil {
		return err
	}
	var graphs []netqGraph
	if _, err := n.call(ctx, request{
		http.MethodPost, n.endpoint("") + "/api/netq/telemetry/v1/object/topologygraph/fetch-topology?timestamp=0",
		"application/json", `{"filters":[],"subgroupNestingDepth":2}`, bearer(session.Token),
	}, json.Unmarshal, &graphs); err != nil {
		return fmt.Errorf("fetch-topology: %w", err)
	}
	for _, graph := range graphs {
		n.addGraph(graph)
	}
	return nil
}

// addGraph takes from NetQ's tiers only what is a host. The rest follow from the cables, as for InfiniBand.
func (n *netq) addGraph(graph netqGraph) {
	hosts, switches := map[string]string{}, map[string]bool{}
	var vague, loose []string
	for _, group := range graph.Groups {
		for _, d := range group.Devices {
			switch {
			case d.ID == "" || d.Tier == nil || *d.Tier == hostTier && d.Name == "":
				vague = append(vague, cmp.Or(d.ID, d.Name, "(nameless)"))
			case *d.Tier == hostTier:
				hosts[d.ID] = cmp.Or(n.Names.Name(d.Name), d.Name)
				n.wiring.Host(hosts[d.ID])
			default:
				switches[d.ID] = true
				n.wiring.Switch(d.ID, d.Name)
			}
		}
	}
	for _, link := range graph.Links {
		a, b, _ := strings.Cut(link.ID, "-*-")
		if hosts[b] != "" {
			a, b = b, a
		}
		switch {
		case switches[a] && switches[b]:
			n.wiring.Cable(a, b)
		case hosts[a] != "" && switches[b]:
			n.wiring.Plug(hosts[a], b)
		default:
			loose = append(loose, link.ID)
		}
	}
	n.Warn.List("NetQ devices without an ID, a name or a tier, left out", vague)
	n.Warn.List("NetQ links that do not join a switch to a known device, left out", loose)
}

// domains may fail without harm: many sites have no NMX.
func (n *netq) domains(ctx context.Context, m *topology.Model) map[string]string {
	var nodes []struct{ Name, DomainUUID string }
	get := request{method: http.MethodGet, url: n.endpoint("") + "/nmx/v1/compute-nodes", sign: func(r *http.Request) error {
		r.SetBasicAuth(n.username, n.password)
		return nil
	}}
	if _, err := n.call(ctx, get, json.Unmarshal, &nodes); err != nil {
		n.Warn("no accelerator domains, since NMX did not list its compute nodes: %v", err)
		return nil
	}
	spelling := map[string]string{}
	for _, h := range m.Hosts {
		spelling[strings.ToLower(h.Name)] = h.Name
	}
	domains := map[string]string{}
	for _, node := range nodes {
		if name := cmp.Or(n.Names.Name(node.Name), node.Name); name != "" && node.DomainUUID != "" {
			domains[cmp.Or(spelling[strings.ToLower(name)], name)] = node.DomainUUID
		}
	}
	return domains
}
