package snapshot

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"gocloud.dev/blob"
	"gocloud.dev/blob/s3blob"
)

// openS3 opens s3://BUCKET/PREFIX?region=R&endpoint=URL. The driver's own reader of
// URLs is not used, because it would ask the instance's metadata address for credentials.
func openS3(ctx context.Context, location string) (*blob.Bucket, error) {
	u, err := url.Parse(location)
	if err != nil {
		return nil, err
	}
	query := u.Query()
	for key := range query {
		if key != "region" && key != "endpoint" {
			return nil, fmt.Errorf("its URL may set region and endpoint, not %q", key)
		}
	}
	metadata := imds.ClientDisabled
	if strings.EqualFold(os.Getenv("AWS_EC2_METADATA_DISABLED"), "false") {
		metadata = imds.ClientEnabled
	}
	settings, err := config.LoadDefaultConfig(ctx, config.WithEC2IMDSClientEnableState(metadata), config.WithDefaultRegion("us-east-1"))
	if err != nil {
		return nil, err
	}
	if _, err := settings.Credentials.Retrieve(ctx); err != nil {
		return nil, fmt.Errorf("no credentials for S3 (set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY): %w", err)
	}
	// Snapshots carry checksums of their own, and not every S3 server knows the SDK's.
	const checksums = aws.RequestChecksumCalculationWhenRequired
	client := s3.NewFromConfig(settings, func(o *s3.Options) {
		o.Region = cmp.Or(query.Get("region"), o.Region)
		o.RequestChecksumCalculation, o.ResponseChecksumValidation = checksums, aws.ResponseChecksumValidationWhenRequired
		if endpoint := query.Get("endpoint"); endpoint != "" {
			o.BaseEndpoint, o.UsePathStyle = &endpoint, true
		}
	})
	bucket, err := s3blob.OpenBucket(ctx, client, u.Host, &s3blob.Options{RequestChecksumCalculation: checksums})
	if folder := strings.Trim(u.Path, "/"); err == nil && folder != "" {
		bucket = blob.PrefixedBucket(bucket, folder+"/")
	}
	return bucket, err
}
