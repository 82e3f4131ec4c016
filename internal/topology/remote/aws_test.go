package remote

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"
)

func ec2Error(status int, code, message string) reply {
	return reply{status, "<Response><Errors><Error><Code>" + code + "</Code><Message>" + message + "</Message></Error></Errors><RequestID>1</RequestID></Response>"}
}

const awsRole = `{"Code": "Success", "AccessKeyId": "KEY", "SecretAccessKey": "secret", "Token": "session", "Expiration": "2999-01-01T00:00:00Z"}`

var awsCloud = cloud{
	discover: AWS, prefix: "i-", providerID: "aws:///us-west-2-lax-1a/i-101",
	throttle: ec2Error(503, "RequestLimitExceeded", "Request limit exceeded."), denial: ec2Error(403, "Denied", "Not allowed"),
	signIn: func(s *standIn) {
		s.Setenv("AWS_ACCESS_KEY_ID", "KEY")
		s.Setenv("AWS_SECRET_ACCESS_KEY", "secret")
	},
	serve: func(s *standIn) {
		s.options.Regions = []string{"us-west-2"}
		s.metadata.HandleFunc("PUT /latest/api/token", func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("X-aws-ec2-metadata-token-ttl-seconds", "300")
			fmt.Fprint(w, "token")
		})
		s.metadata.Handle("GET /latest/meta-data/iam/security-credentials/{$}", text("role"))
		s.metadata.Handle("GET /latest/meta-data/iam/security-credentials/role", text(awsRole))
		s.api.HandleFunc("POST /{$}", s.describeInstanceTopology)
	},
}

func TestAWS(t *testing.T) { awsCloud.test(t) }

func TestAWSContainerCredentialsOnlyWhenAskedFor(t *testing.T) {
	s := newStandIn(t)
	awsCloud.serve(s)
	s.metadata.Handle("GET /pod", text(awsRole))
	t.Setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", os.Getenv("AWS_EC2_METADATA_SERVICE_ENDPOINT")+"/pod")
	awsCloud.expectError(s, "--instance-credentials")
	s.options.InstanceCredentials = true
	if awsCloud.expect(s, fleetShape); s.metadataCalls.Load() != 1 {
		t.Errorf("the endpoint had %d calls, want 1", s.metadataCalls.Load())
	}
}

func (s *standIn) describeInstanceTopology(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	form, _ := url.ParseQuery(string(body))
	if !isSignedV4(r, body) || form.Get("Action") != "DescribeInstanceTopology" || form.Get("Version") != "2016-11-15" {
		ec2Error(401, "AuthFailure", "Bad signature or action").send(w)
		return
	}
	instances, next, ok := s.page(w, form.Get("NextToken"))
	if !ok {
		return
	}
	element := func(name, content string) string {
		if content == "" {
			return ""
		}
		return "<" + name + ">" + content + "</" + name + ">"
	}
	var items strings.Builder
	for _, i := range instances {
		items.WriteString(element("item", element("instanceId", "i-"+i.id)+element("instanceType", "p5.48xlarge")+element("capacityBlockId", i.domain)+
			element("networkNodeSet", element("item", i.outer)+element("item", i.middle)+element("item", i.inner))))
	}
	fmt.Fprintf(w, `<?xml version="1.0" encoding="UTF-8"?>
<DescribeInstanceTopologyResponse xmlns="http://ec2.amazonaws.com/doc/2016-11-15/"><requestId>1</requestId><instanceSet>%s</instanceSet>%s</DescribeInstanceTopologyResponse>`,
		items.String(), element("nextToken", next))
}

// isSignedV4 works Signature Version 4 out again, from what arrived.
func isSignedV4(r *http.Request, body []byte) bool {
	parts := regexp.MustCompile(`^AWS4-HMAC-SHA256 Credential=KEY/(\d+/us-west-2/ec2/aws4_request), SignedHeaders=(\S+), Signature=(\w+)$`).FindStringSubmatch(r.Header.Get("Authorization"))
	if parts == nil {
		return false
	}
	r.Header.Set("Host", r.Host)
	var canonical strings.Builder
	canonical.WriteString("POST\n/\n\n")
	for name := range strings.SplitSeq(parts[2], ";") {
		canonical.WriteString(name + ":" + r.Header.Get(name) + "\n")
	}
	fmt.Fprintf(&canonical, "\n%s\n%x", parts[2], sha256.Sum256(body))
	signed := fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", r.Header.Get("X-Amz-Date"), parts[1], sha256.Sum256([]byte(canonical.String())))
	key := []byte("AWS4secret")
	for _, step := range append(strings.Split(parts[1], "/"), signed) {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(step))
		key = mac.Sum(nil)
	}
	return fmt.Sprintf("%x", key) == parts[3]
}
