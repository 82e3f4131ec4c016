package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/oracle/oci-go-sdk/v65/common"
	"github.com/oracle/oci-go-sdk/v65/common/auth"
	"golang.org/x/sync/errgroup"

	"allot.sh/allot/internal/topology"
)

// parallelGets bounds the calls for single hosts.
const parallelGets = 8

type computeHost struct {
	ID           string `json:"id"`
	Instance     string `json:"instanceId"`
	Island       string `json:"hpcIslandId"`
	NetworkBlock string `json:"networkBlockId"`
	LocalBlock   string `json:"localBlockId"`
	MemoryFabric string `json:"gpuMemoryFabricId"`
	// Only GetComputeHost gives this.
	More struct {
		Location struct {
			Rack string `json:"rack"`
		} `json:"locationDetails"`
	} `json:"additionalData"`
}

// ociRegion is the compute service of one region.
type ociRegion struct {
	client
	*survey
	hostsURL string
	sign     func(*http.Request) error
}

// OCI calls ListComputeHosts, and GetComputeHost for the rack of each host in a GPU memory fabric.
func OCI(ctx context.Context, o Options) (*topology.Model, error) {
	c, err := o.client()
	if err != nil {
		return nil, err
	}
	credentials, err := o.ociCredentials(ctx)
	if err != nil {
		return nil, o.noCredentials("OCI", "write ~/.oci/config or set OCI_CONFIG_FILE", err)
	}
	tenancy, _ := credentials.TenancyOCID() // ociCredentials has checked both
	ownRegion, _ := credentials.Region()
	regions, err := o.regions(ociNodeRegion, ownRegion)
	if err != nil {
		return nil, err
	}
	signer := common.DefaultRequestSigner(credentials)
	r := ociRegion{client: c, survey: o.survey(lastSegment), sign: func(r *http.Request) error {
		r.Header.Set("Date", time.Now().UTC().Format(http.TimeFormat))
		return signer.Sign(r)
	}}
	for _, region := range regions {
		r.hostsURL = o.endpoint("https://"+common.StringToRegion(region).Endpoint("iaas")) + "/20160918/computeHosts"
		if err := eachPage("OCI ListComputeHosts in "+region, func(token string) (string, error) {
			return r.readPage(ctx, cmp.Or(o.Project, tenancy), token)
		}); err != nil {
			return nil, err
		}
	}
	return r.model()
}

// ociNodeRegion reads ocid1.instance.<realm>.<region>.<unique part>.
func ociNodeRegion(node Node) string {
	if parts := strings.Split(lastSegment(node.ProviderID), "."); len(parts) >= 5 && parts[0] == "ocid1" && parts[3] != "" {
		return string(common.StringToRegion(parts[3]))
	}
	return ""
}

func (r ociRegion) readPage(ctx context.Context, compartment, token string) (next string, err error) {
	query := url.Values{"compartmentId": {compartment}, "limit": {"100"}}
	if token != "" {
		query.Set("page", token)
	}
	var page struct {
		Items []computeHost `json:"items"`
	}
	header, err := r.call(ctx, request{method: http.MethodGet, url: r.hostsURL + "?" + query.Encode(), sign: r.sign}, json.Unmarshal, &page)
	if err != nil {
		return "", err
	}
	if page.Items == nil {
		return "", errors.New("the reply is not a list of hosts")
	}
	gets, ctx := errgroup.WithContext(ctx)
	gets.SetLimit(parallelGets)
	for i, h := range page.Items {
		if h.MemoryFabric == "" || r.name(h.Instance, h.Instance, h.Instance) == "" {
			continue
		}
		gets.Go(func() error {
			get := request{method: http.MethodGet, url: r.hostsURL + "/" + url.PathEscape(h.ID), sign: r.sign}
			if _, err := r.call(ctx, get, json.Unmarshal, &page.Items[i]); err != nil {
				return fmt.Errorf("GetComputeHost %.120q: %w", h.ID, err)
			}
			return nil
		})
	}
	if err := gets.Wait(); err != nil {
		return "", err
	}
	for _, h := range page.Items {
		host := topology.Host{Name: r.name(h.Instance, h.Instance, h.Instance), Instance: h.Instance, Domain: h.MemoryFabric}
		if rack := h.More.Location.Rack; rack != "" && host.Domain != "" {
			host.SubDomain = host.Domain + "." + rack
		}
		r.add(host, h.Island, h.NetworkBlock, h.LocalBlock)
	}
	return header.Get("opc-next-page"), nil
}

func (o Options) ociCredentials(ctx context.Context) (common.ConfigurationProvider, error) {
	home, _ := os.UserHomeDir()
	named := os.Getenv("OCI_CONFIG_FILE")
	path := cmp.Or(named, filepath.Join(home, ".oci", "config"))
	if _, err := os.Stat(path); err != nil {
		if named == "" && o.InstanceCredentials {
			return instancePrincipal(ctx)
		}
		return nil, err
	}
	credentials, err := common.ConfigurationProviderFromFileWithProfile(path, cmp.Or(os.Getenv("OCI_CLI_PROFILE"), "DEFAULT"), "")
	if err == nil {
		_, err = common.IsConfigurationProviderValid(credentials)
	}
	return credentials, err
}

// instancePrincipal can be interrupted, though the library retries for minutes and takes no context.
func instancePrincipal(ctx context.Context) (common.ConfigurationProvider, error) {
	type result struct {
		credentials common.ConfigurationProvider
		err         error
	}
	done := make(chan result, 1)
	go func() {
		credentials, err := auth.InstancePrincipalConfigurationProviderWithCustomClient(
			func(next common.HTTPRequestDispatcher) (common.HTTPRequestDispatcher, error) {
				return untilDone{ctx, next}, nil
			})
		done <- result{credentials, err}
	}()
	select {
	case r := <-done:
		return r.credentials, r.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// untilDone sends the library's requests under a context.
type untilDone struct {
	ctx  context.Context
	next common.HTTPRequestDispatcher
}

func (u untilDone) Do(r *http.Request) (*http.Response, error) {
	return u.next.Do(r.WithContext(u.ctx))
}
