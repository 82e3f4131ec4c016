package remote

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
)

const googleToken = `{"access_token": "token", "token_type": "Bearer", "expires_in": 3600}`

var gcpCloud = cloud{
	discover: GCP, prefix: "vm", providerID: "gce://lab/us-east1-b/vm101",
	throttle: reply{403, `{"error": {"code": 403, "message": "Quota exceeded", "errors": [{"domain": "usageLimits", "reason": "rateLimitExceeded"}]}}`},
	denial:   reply{403, `{"error": {"code": 403, "message": "Denied Not allowed", "errors": [{"reason": "forbidden"}]}}`},
	signIn: func(s *standIn) {
		_, key := testKey()
		s.options.Project = ""
		s.Setenv("GOOGLE_APPLICATION_CREDENTIALS", s.file(fmt.Sprintf(
			`{"type": "service_account", "project_id": "lab", "client_email": "a@lab.example", "private_key": %q, "token_uri": %q}`, key, s.options.Endpoint+"/token")))
	},
	serve: func(s *standIn) {
		s.options.Regions, s.options.Project = []string{"us-east1-b"}, "lab"
		s.metadata.Handle("GET /computeMetadata/v1/instance/service-accounts/default/token", text(googleToken))
		s.api.Handle("POST /token", text(googleToken))
		s.api.HandleFunc("GET /compute/v1/projects/lab/zones/us-east1-b/instances", s.listInstances)
	},
}

func TestGCP(t *testing.T) { gcpCloud.test(t) }

func TestGCPFederationThroughMetadataOnlyWhenAskedFor(t *testing.T) {
	s := newStandIn(t)
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", s.file(fmt.Sprintf(
		`{"type": "external_account", "token_url": %q, "credential_source": {"url": "http://%s/token"}}`, s.options.Endpoint, os.Getenv("GCE_METADATA_HOST"))))
	gcpCloud.expectError(s, "takes its token from a metadata service")
}

func TestGCPLeavesOutHalfAPath(t *testing.T) {
	s := newStandIn(t)
	gcpCloud.serve(s)
	gcpCloud.signIn(s)
	s.instances = []instance{fleet[0], {id: "106", outer: "core", middle: "s1"}}
	if m := gcpCloud.expect(s, "(((101))) 106"); m.Hosts[0].Instance != "18446744073709551101" {
		t.Errorf("the ID is %s", m.Hosts[0].Instance)
	}
}

func (s *standIn) listInstances(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Authorization") != "Bearer token" {
		reply{401, `{"error": {"code": 401, "message": "Invalid Credentials"}}`}.send(w)
		return
	}
	instances, next, ok := s.page(w, r.FormValue("pageToken"))
	if !ok {
		return
	}
	var items []string
	for _, i := range instances {
		var status string
		if i.outer != "" {
			status = fmt.Sprintf(`, "resourceStatus": {"physicalHostTopology": {"cluster": %q, "block": %q, "subblock": %q, "host": "h"}}`, i.outer, i.middle, i.inner)
		}
		items = append(items, fmt.Sprintf(`{"id": "18446744073709551%s", "name": "vm%[1]s"%s}`, i.id, status))
	}
	fmt.Fprint(w, `{"kind": "compute#instanceList"`)
	if items != nil {
		fmt.Fprintf(w, `, "items": [%s]`, strings.Join(items, ","))
	}
	if next != "" {
		fmt.Fprintf(w, `, "nextPageToken": %q`, next)
	}
	fmt.Fprint(w, "}")
}
