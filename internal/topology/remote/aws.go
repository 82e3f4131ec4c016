package remote

import (
	"context"
	"crypto/sha256"
	"encoding/xml"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"

	"allot.sh/allot/internal/topology"
)

type ec2Page struct {
	XMLName   xml.Name `xml:"DescribeInstanceTopologyResponse"`
	NextToken string   `xml:"nextToken"`
	Instances []struct {
		ID            string   `xml:"instanceId"`
		Path          []string `xml:"networkNodeSet>item"`
		CapacityBlock string   `xml:"capacityBlockId"`
	} `xml:"instanceSet>item"`
}

// AWS calls EC2's DescribeInstanceTopology. It lists all instances and names none,
// since one that has just ended would fail the whole call.
func AWS(ctx context.Context, o Options) (*topology.Model, error) {
	c, err := o.client()
	if err != nil {
		return nil, err
	}
	regions, err := o.regions(awsRegion, "")
	if err != nil {
		return nil, err
	}
	settings, err := awsSettings(ctx, o.InstanceCredentials, regions)
	if err != nil {
		return nil, fmt.Errorf("AWS configuration: %w", err)
	}
	if regions, err = o.regions(awsRegion, settings.Region); err != nil {
		return nil, err
	}
	if len(regions) == 0 {
		return nil, errors.New("no AWS region is known: give --region, or set AWS_REGION")
	}
	s := o.survey(lastSegment)
	for _, region := range regions {
		if err := eachPage("EC2 DescribeInstanceTopology in "+region, func(token string) (string, error) {
			var page ec2Page
			_, err := c.call(ctx, o.ec2Request(settings, region, token), xml.Unmarshal, &page)
			for _, i := range page.Instances {
				s.add(topology.Host{Name: s.name(i.ID, i.ID, i.ID), Instance: i.ID, Domain: i.CapacityBlock}, i.Path...)
			}
			return page.NextToken, err
		}); err != nil {
			return nil, err
		}
	}
	return s.model()
}

// awsZone finds the region in aws:///us-east-1a/i-0123 and in aws:///us-west-2-lax-1a/i-0123.
var awsZone = regexp.MustCompile(`^aws://[^/]*/([a-z]+(?:-[a-z]+)+-\d+)`)

func awsRegion(node Node) string {
	if found := awsZone.FindStringSubmatch(node.ProviderID); found != nil {
		return found[1]
	}
	return ""
}

func awsSettings(ctx context.Context, instanceCredentials bool, regions []string) (aws.Config, error) {
	// The defaults mode "auto", which a profile may ask for, would look the region up in the metadata.
	options := []func(*config.LoadOptions) error{config.WithDefaultsMode(aws.DefaultsModeStandard)}
	if len(regions) > 0 {
		options = append(options, config.WithDefaultRegion(regions[0])) // for STS
	}
	if !instanceCredentials {
		options = append(options,
			config.WithEC2RoleCredentialOptions(func(o *ec2rolecreds.Options) {
				o.Client = imds.New(imds.Options{ClientEnableState: imds.ClientDisabled})
			}),
			config.WithEndpointCredentialOptions(func(o *endpointcreds.Options) {
				o.HTTPClient, o.Retryer = noMetadata{}, aws.NopRetryer{}
			}))
	}
	return config.LoadDefaultConfig(ctx, options...)
}

// noMetadata stands in for the client of a container's credential endpoint.
type noMetadata struct{}

func (noMetadata) Do(*http.Request) (*http.Response, error) {
	return nil, errors.New("the container's credential endpoint is off")
}

func (o Options) ec2Request(settings aws.Config, region, token string) request {
	form := url.Values{"Action": {"DescribeInstanceTopology"}, "Version": {"2016-11-15"}, "MaxResults": {"100"}}
	if token != "" {
		form.Set("NextToken", token)
	}
	standard := "https://ec2." + region + ".amazonaws.com"
	if strings.HasPrefix(region, "cn-") {
		standard += ".cn"
	}
	body := form.Encode()
	return request{http.MethodPost, o.endpoint(standard) + "/", "application/x-www-form-urlencoded", body, func(r *http.Request) error {
		keys, err := settings.Credentials.Retrieve(r.Context())
		if err != nil {
			return o.noCredentials("AWS", "set AWS_PROFILE or AWS_ACCESS_KEY_ID", err)
		}
		return v4.NewSigner().SignHTTP(r.Context(), keys, r, fmt.Sprintf("%x", sha256.Sum256([]byte(body))), "ec2", region, time.Now())
	}}
}
