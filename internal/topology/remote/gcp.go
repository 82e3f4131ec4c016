package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"allot.sh/allot/internal/topology"
)

const (
	computeScope = "https://www.googleapis.com/auth/compute.readonly"
	// instanceFields leaves out the rest of each instance, whose metadata may hold secrets.
	instanceFields = "kind,nextPageToken,items(id,name,resourceStatus/physicalHostTopology)"
)

type computePage struct {
	Kind          string `json:"kind"`
	NextPageToken string `json:"nextPageToken"`
	Items         []struct {
		ID     json.Number `json:"id"`
		Name   string      `json:"name"`
		Status struct {
			Place struct {
				Cluster  string `json:"cluster"`
				Block    string `json:"block"`
				SubBlock string `json:"subblock"`
			} `json:"physicalHostTopology"`
		} `json:"resourceStatus"`
	} `json:"items"`
}

// GCP calls Compute Engine's instances.list.
func GCP(ctx context.Context, o Options) (*topology.Model, error) {
	c, err := o.client()
	if err != nil {
		return nil, err
	}
	credentials, err := o.googleCredentials(context.WithValue(ctx, oauth2.HTTPClient, c.http))
	if err != nil {
		return nil, err
	}
	scopes, err := o.gcpScopes(credentials.ProjectID)
	if err != nil {
		return nil, err
	}
	sign := func(r *http.Request) error {
		token, err := credentials.TokenSource.Token()
		if err != nil {
			return fmt.Errorf("cannot get a Google Cloud token: %w", err)
		}
		token.SetAuthHeader(r)
		return nil
	}
	s := o.survey(func(providerID string) string { return strings.TrimPrefix(providerID, "gce://") })
	for _, scope := range scopes {
		if err := eachPage("Compute Engine instances.list in "+scope.String(), func(token string) (string, error) {
			var page computePage
			if _, err := c.call(ctx, request{method: http.MethodGet, url: o.computeURL(scope, token), sign: sign}, json.Unmarshal, &page); err != nil {
				return "", err
			}
			if page.Kind != "compute#instanceList" {
				return "", errors.New("the reply is not a list of instances")
			}
			for _, i := range page.Items {
				id, place := i.ID.String(), i.Status.Place
				name := s.name(scope.String()+"/"+i.Name, id, i.Name)
				s.add(topology.Host{Name: name, Instance: id, Domain: place.SubBlock}, place.Cluster, place.Block, place.SubBlock)
			}
			return page.NextPageToken, nil
		}); err != nil {
			return nil, err
		}
	}
	return s.model()
}

// scope is what one listing covers.
type scope struct{ project, zone string }

func (s scope) String() string { return s.project + "/" + s.zone }

// scopeOf reads gce://project/zone/name.
func scopeOf(node Node) scope {
	path, ok := strings.CutPrefix(node.ProviderID, "gce://")
	if parts := strings.Split(path, "/"); ok && len(parts) == 3 {
		return scope{parts[0], parts[1]}
	}
	return scope{}
}

func (o Options) gcpScopes(ownProject string) (scopes []scope, err error) {
	zones, err := o.regions(func(node Node) string { return scopeOf(node).zone }, "")
	if err != nil {
		return nil, err
	}
	if len(zones) == 0 {
		return nil, errors.New("no Google Cloud zone is known: give --zone")
	}
	for _, zone := range zones {
		var projects []string
		for _, node := range o.Nodes {
			if s := scopeOf(node); s.zone == zone && o.Project == "" && !slices.Contains(projects, s.project) {
				projects = append(projects, s.project)
			}
		}
		if projects == nil {
			projects = []string{cmp.Or(o.Project, ownProject)}
		}
		for _, project := range projects {
			if project == "" {
				return nil, errors.New("no Google Cloud project is known: give --project")
			}
			scopes = append(scopes, scope{project, zone})
		}
	}
	return scopes, nil
}

func (o Options) computeURL(s scope, token string) string {
	query := url.Values{"maxResults": {"500"}, "fields": {instanceFields}}
	if token != "" {
		query.Set("pageToken", token)
	}
	return fmt.Sprintf("%s/compute/v1/projects/%s/zones/%s/instances?%s", o.endpoint("https://compute.googleapis.com"), url.PathEscape(s.project), s.zone, query.Encode())
}

// googleCredentials follows the order of Application Default Credentials. The
// library's own search is not used, because it ends by probing for a metadata service.
func (o Options) googleCredentials(ctx context.Context) (*google.Credentials, error) {
	home, _ := os.UserHomeDir()
	named := os.Getenv("GOOGLE_APPLICATION_CREDENTIALS")
	path := cmp.Or(named, filepath.Join(home, ".config", "gcloud", "application_default_credentials.json"))
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) && named == "" && o.InstanceCredentials {
		return &google.Credentials{TokenSource: google.ComputeTokenSource("")}, nil
	}
	if err != nil {
		return nil, o.noCredentials("Google Cloud", "set GOOGLE_APPLICATION_CREDENTIALS", err)
	}
	var file googleFile
	if err := json.Unmarshal(text, &file); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if file.asksMetadata() && !o.InstanceCredentials {
		return nil, fmt.Errorf("%s takes its token from a metadata service, which needs --instance-credentials", path)
	}
	credentials, err := google.CredentialsFromJSONWithType(ctx, text, file.Type, computeScope)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return credentials, nil
}

// googleFile is as much of a credentials file as tells where its tokens come from.
type googleFile struct {
	Type   google.CredentialsType `json:"type"`
	Source struct {
		URL         string `json:"url"`
		Environment string `json:"environment_id"`
	} `json:"credential_source"`
	Impersonator *googleFile `json:"source_credentials"`
}

func (f *googleFile) asksMetadata() bool {
	return f != nil && (f.Source.URL != "" || f.Source.Environment != "" || f.Impersonator.asksMetadata())
}
