package gateway

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/textfile"
)

const maxQuotaFile = 4 << 20

// usualQuota bounds only what would pile up. The fair share of a pool, not a quota, keeps tenants from locking each other out.
var usualQuota = sandbox.Quota{Limits: sandbox.Amounts{
	Sandboxes: 10_000, Templates: 100, Disk: 100 << 40, AwakeMemory: sandbox.Unlimited, AwakeGPUs: sandbox.Unlimited,
}}

// quotas is what the operator's file says.
type quotas struct {
	usual    sandbox.Quota
	byTenant map[string]sandbox.Quota
}

func (q *quotas) of(tenant string) sandbox.Quota {
	if quota, listed := q.byTenant[tenant]; listed {
		return quota
	}
	return q.usual
}

// readQuotas gives every tenant the usual quota if the path is empty.
func readQuotas(path string) (*quotas, error) {
	if path == "" {
		return &quotas{usual: usualQuota}, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("the quotas: %w", err)
	}
	defer file.Close()
	read, err := parseQuotas(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return read, nil
}

// quotaEntry has what a tenant, or the default, changes.
type quotaEntry map[string]json.RawMessage

func parseQuotas(r io.Reader) (*quotas, error) {
	text, err := textfile.ReadYAMLAsJSON(r, maxQuotaFile)
	if err != nil {
		return nil, err
	}
	var file struct {
		Default quotaEntry            `json:"default"`
		Tenants map[string]quotaEntry `json:"tenants"`
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&file); err != nil {
		return nil, err
	}
	usual, err := file.Default.over(usualQuota)
	if err != nil {
		return nil, fmt.Errorf("default.%w", err)
	}
	read := &quotas{usual: usual, byTenant: map[string]sandbox.Quota{}}
	for _, tenant := range slices.Sorted(maps.Keys(file.Tenants)) {
		if err := sandbox.CheckName("the tenant", tenant); err != nil {
			return nil, err
		}
		if read.byTenant[tenant], err = file.Tenants[tenant].over(usual); err != nil {
			return nil, fmt.Errorf("tenants.%s.%w", tenant, err)
		}
	}
	return read, nil
}

func (e quotaEntry) over(q sandbox.Quota) (_ sandbox.Quota, err error) {
	for _, field := range slices.Sorted(maps.Keys(e)) {
		switch value := strings.Trim(string(e[field]), `"`); strings.ToLower(field) {
		case "sandboxes":
			q.Limits.Sandboxes, err = parseCount(value)
		case "templates":
			q.Limits.Templates, err = parseCount(value)
		case "disk":
			q.Limits.Disk, err = parseSize(value)
		case "awakememory":
			q.Limits.AwakeMemory, err = parseSize(value)
		case "awakegpus":
			q.Limits.AwakeGPUs, err = parseCount(value)
		case "maxlifetime":
			q.MaxLifetime, err = parseMaxLifetime(value)
		default:
			err = fmt.Errorf("the fields are sandboxes, templates, disk, awakeMemory, awakeGPUs and maxLifetime")
		}
		if err != nil {
			return q, fmt.Errorf("%.40s: %w", field, err)
		}
	}
	return q, nil
}

func parseCount(text string) (int64, error) {
	count, err := strconv.ParseInt(text, 10, 64)
	if err != nil || count < sandbox.Unlimited {
		return 0, fmt.Errorf("%.40q is not a whole number, or -1 for no limit", text)
	}
	return count, nil
}

func parseSize(text string) (int64, error) {
	if text == "0" || text == "-1" {
		return parseCount(text)
	}
	// Less than 1Mi is a slip, such as 512m or a missing unit. An exponent can make a quantity very slow to read.
	if !strings.ContainsAny(text, "eE") && len(text) < 20 {
		if size, err := resource.ParseQuantity(text); err == nil && size.CmpInt64(1<<20) >= 0 && size.CmpInt64(math.MaxInt64) < 0 {
			return size.Value(), nil
		}
	}
	return 0, fmt.Errorf("%.40q is not a size such as 64Gi, or -1 for no limit", text)
}

func parseMaxLifetime(text string) (lifetime sandbox.Duration, err error) {
	if text == "-1" {
		return 0, nil
	}
	err = lifetime.UnmarshalJSON([]byte(text))
	return lifetime, cmp.Or(err, sandbox.CheckExpiry(sandbox.Expiry{Lifetime: lifetime}))
}
