// Package remote asks a service how hosts are connected: AWS, Google Cloud, OCI or NetQ.
//
// Each cloud needs one or two calls, so they are made as plain REST requests.
// The clouds' own libraries find the credentials and sign.
package remote

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"allot.sh/allot/internal/topology"
)

// Options say where to ask, and how to name the hosts.
type Options struct {
	// Endpoint replaces the service's own URL. NetQ has no other.
	Endpoint string
	// Regions are zones on Google Cloud. If empty, they are those of the Nodes, or else of the credentials.
	Regions []string
	// Project is a Google Cloud project or an OCI compartment.
	Project string
	// InstanceCredentials allows asking a metadata service for credentials. Nothing else ever contacts one.
	InstanceCredentials bool
	// CAFile holds the certificates to trust in place of the system's.
	CAFile string

	Nodes []Node
	Names topology.NameMap
	Warn  topology.Warn
}

// Node is a Kubernetes node, which may say what instance it is.
type Node struct {
	Name, ProviderID string
}

// regionName keeps a region from being anything but one label of a host name.
var regionName = regexp.MustCompile(`^[a-z0-9]+(-[a-z0-9]+)*$`)

// regions returns the ones to ask, in order.
func (o Options) regions(ofNode func(Node) string, fallback string) ([]string, error) {
	found := map[string]bool{}
	for _, region := range o.Regions {
		found[region] = true
	}
	for _, node := range o.Nodes {
		if region := ofNode(node); region != "" && len(o.Regions) == 0 {
			found[region] = true
		}
	}
	if len(found) == 0 && fallback != "" {
		found[fallback] = true
	}
	regions := slices.Sorted(maps.Keys(found))
	for _, region := range regions {
		if !regionName.MatchString(region) {
			return nil, fmt.Errorf("%.80q is not the name of a region or a zone", region)
		}
	}
	return regions, nil
}

func (o Options) endpoint(standard string) string {
	return strings.TrimSuffix(cmp.Or(o.Endpoint, standard), "/")
}

// checkEndpoint keeps credentials from crossing a network in the clear.
func checkEndpoint(endpoint string) error {
	u, err := url.Parse(endpoint)
	if err != nil || u.Host == "" || u.User != nil || u.RawQuery != "" {
		return errors.New("the endpoint must be a URL such as https://host:port, with no password or query")
	}
	address, _ := netip.ParseAddr(u.Hostname())
	if u.Scheme != "https" && (u.Scheme != "http" || !address.IsLoopback() && u.Hostname() != "localhost") {
		return fmt.Errorf("the endpoint %s must use https, unless it is on loopback", endpoint)
	}
	return nil
}

// survey gathers what a cloud says about its instances.
type survey struct {
	Options
	nodes      map[string]string // names, by the key that their provider ID gives
	placements map[string]topology.Placement
}

func (o Options) survey(key func(providerID string) string) *survey {
	s := &survey{Options: o, nodes: map[string]string{}, placements: map[string]topology.Placement{}}
	for _, node := range o.Nodes {
		if k := key(node.ProviderID); k != "" {
			s.nodes[k] = node.Name
		}
	}
	return s
}

// lastSegment is the instance's ID in a provider ID of AWS or OCI.
func lastSegment(providerID string) string { return providerID[strings.LastIndex(providerID, "/")+1:] }

// name returns what an instance is called here: by its node, by the name map, or by
// the cloud. It is "" for one that the cluster is known not to have.
func (s *survey) name(key, instance, inCloud string) string {
	name := cmp.Or(s.nodes[key], s.Names.Name(instance), s.Names.Name(inCloud))
	if name == "" && (len(s.nodes) == 0 || len(s.nodes) < len(s.Nodes)) {
		return inCloud
	}
	return name
}

// add notes an instance. One that moves between pages while they are read comes twice.
func (s *survey) add(h topology.Host, path ...string) {
	if h.Name == "" || h.Instance == "" {
		return
	}
	if len(path) == 0 || slices.Contains(path, "") {
		path = nil
	}
	s.placements[h.Instance] = topology.Placement{Host: h, Path: path}
}

func (s *survey) model() (*topology.Model, error) {
	instances := map[string]int{}
	for _, p := range s.placements {
		instances[p.Name]++
	}
	var placements []topology.Placement
	var unplaced, namesakes []string
	for _, instance := range slices.Sorted(maps.Keys(s.placements)) {
		switch p := s.placements[instance]; {
		case instances[p.Name] > 1:
			namesakes = append(namesakes, p.Name+" ("+instance+")")
		case p.Path == nil:
			unplaced = append(unplaced, p.Name)
			fallthrough
		default:
			placements = append(placements, p)
		}
	}
	s.Warn.List("instances that share a name, left out", namesakes)
	s.Warn.List("instances whose place the cloud does not give in full", unplaced)
	return topology.FromPaths(placements, s.Warn)
}

func (o Options) noCredentials(cloud, remedy string, cause error) error {
	if o.InstanceCredentials {
		return fmt.Errorf("no %s credentials: %w", cloud, cause)
	}
	return fmt.Errorf("no %s credentials: %s, or give --instance-credentials to use this machine's own (%w)", cloud, remedy, cause)
}
