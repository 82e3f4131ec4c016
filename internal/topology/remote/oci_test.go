package remote

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
)

const ocid = "ocid1.instance.oc1.iad."

var ociCloud = cloud{
	discover: OCI, prefix: ocid, providerID: ocid + "101",
	throttle: reply{429, `{"code": "TooManyRequests", "message": "Too many requests for the user"}`},
	denial:   reply{403, `{"code": "Denied", "message": "Not allowed"}`},
	signIn: func(s *standIn) {
		_, key := testKey()
		s.Setenv("OCI_CONFIG_FILE", s.file("[DEFAULT]\nuser=u\nfingerprint=f\ntenancy=tenant\nregion=us-ashburn-1\nkey_file="+s.file(key)+"\n"))
	},
	serve: func(s *standIn) {
		o := &ociStandIn{standIn: s}
		key, _ := testKey()
		o.signer.Store(&key.PublicKey)
		s.api.HandleFunc("GET /20160918/computeHosts", o.signed(o.list))
		s.api.HandleFunc("GET /20160918/computeHosts/host101", o.signed(text(`{"id": "host101", "additionalData": {"locationDetails": {"rack": "r7"}}}`)))
		s.api.HandleFunc("GET /20160918/computeHosts/host102", o.signed(text(`{"id": "host102", "additionalData": null}`)))
		o.serveInstancePrincipal()
	},
}

func TestOCI(t *testing.T) { ociCloud.test(t) }

func TestOCIRacks(t *testing.T) {
	s := newStandIn(t)
	ociCloud.serve(s)
	ociCloud.signIn(s)
	if hosts := ociCloud.expect(s, fleetShape).Hosts; hosts[0].SubDomain != "d1.r7" || hosts[1].SubDomain != "" {
		t.Errorf("the hosts are %v", hosts)
	}
	s.instances = []instance{fleet[0], fleet[1], {id: "109", domain: "d2"}}
	ociCloud.expectError(s, `ListComputeHosts in us-ashburn-1, page 2: GetComputeHost "host109": status 404`)
}

type ociStandIn struct {
	*standIn
	signer atomic.Pointer[rsa.PublicKey]
}

func (o *ociStandIn) list(w http.ResponseWriter, r *http.Request) {
	if r.FormValue("compartmentId") != "tenant" {
		reply{404, `{"code": "NotAuthorizedOrNotFound"}`}.send(w)
		return
	}
	instances, next, ok := o.page(w, r.FormValue("page"))
	if !ok {
		return
	}
	if next != "" {
		w.Header().Set("opc-next-page", next)
	}
	items := []string{`{"id": "vacant", "instanceId": null, "hpcIslandId": "core"}`}
	for _, i := range instances {
		items = append(items, strings.ReplaceAll(fmt.Sprintf(
			`{"id": "host%s", "instanceId": %q, "hpcIslandId": %q, "networkBlockId": %q, "localBlockId": %q, "gpuMemoryFabricId": %q}`,
			i.id, ocid+i.id, i.outer, i.middle, i.inner, i.domain), `""`, "null"))
	}
	fmt.Fprintf(w, `{"items": [%s]}`, strings.Join(items, ","))
}

// signed checks a request's signature against the public key.
func (o *ociStandIn) signed(next http.HandlerFunc) http.HandlerFunc {
	form := regexp.MustCompile(`^Signature version="1",headers="date \(request-target\) host",keyId="(?:tenant/u/f|ST\$.+)",algorithm="rsa-sha256",signature="(.+)"$`)
	return func(w http.ResponseWriter, r *http.Request) {
		signature, _ := base64.StdEncoding.DecodeString(form.ReplaceAllString(r.Header.Get("Authorization"), "$1"))
		digest := sha256.Sum256(fmt.Appendf(nil, "date: %s\n(request-target): get %s\nhost: %s", r.Header.Get("Date"), r.RequestURI, r.Host))
		if r.Header.Get("Date") == "" || rsa.VerifyPKCS1v15(o.signer.Load(), crypto.SHA256, digest[:], signature) != nil {
			reply{401, `{"code": "NotAuthenticated"}`}.send(w)
			return
		}
		next(w, r)
	}
}

// serveInstancePrincipal gives out the instance's certificate, and trades it for a token bound to a session's key.
func (o *ociStandIn) serveInstancePrincipal() {
	key, keyText := testKey()
	template := &x509.Certificate{Subject: pkix.Name{OrganizationalUnit: []string{"opc-tenant:tenant"}}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	if err != nil {
		o.Fatal(err)
	}
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	for path, body := range map[string]string{"instance/region": "iad", "identity/cert.pem": certificate, "identity/intermediate.pem": certificate, "identity/key.pem": keyText} {
		o.metadata.Handle("GET /opc/v2/"+path, text(body))
	}
	o.api.HandleFunc("POST /v1/x509", func(w http.ResponseWriter, r *http.Request) {
		var session struct{ PublicKey []byte }
		err := json.NewDecoder(r.Body).Decode(&session)
		public, _ := x509.ParsePKIXPublicKey(session.PublicKey)
		signer, ok := public.(*rsa.PublicKey)
		if !ok {
			http.Error(w, fmt.Sprint("no public key: ", err), http.StatusBadRequest)
			return
		}
		o.signer.Store(signer)
		fmt.Fprintf(w, `{"token": "e30.%s.x"}`, base64.RawURLEncoding.EncodeToString([]byte(`{"exp": 32503680000}`)))
	})
}
