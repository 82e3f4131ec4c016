package message

import (
	"fmt"
	"math"
	"strconv"

	"allot.sh/allot/internal/model"
)

// words holds how each resource is named and counted in messages.
var words = [...]struct {
	name, unit, request string
	perUnit             float64
}{
	model.CPU:    {"CPU cores", "cores", "CPU cores", 1000},
	model.Memory: {"memory", "GB", "GB memory", 1e9},
	model.GPU:    {"GPUs", "GPUs", "GPUs", model.OneGPU},
}

// Number writes an amount in the unit that people use for its resource, to three decimals at most.
func Number(r model.Resource, amount int64) string {
	if amount == model.Unlimited {
		return "unlimited"
	}
	return strconv.FormatFloat(math.Round(float64(amount)/words[r].perUnit*1000)/1000, 'f', -1, 64)
}

// Amount writes an amount with its unit, such as "0.5 GPUs" or "4 GB memory".
func Amount(r model.Resource, amount int64) string {
	return Number(r, amount) + " " + words[r].request
}

// refusal describes a step that a queue's limit, quota or fair share cannot cover.
func refusal(reason model.Reason) string {
	r, share := reason.Resource, &reason.Share
	asked := func(a model.Amounts) string { return Amount(r, a[r]) }
	if reason.Code == model.OverQuota {
		return fmt.Sprintf("Non-preemptible workload is over quota. Workload requested %s, but %s quota is %s, "+
			"while %s are already allocated for non-preemptible pods. Use a preemptible workload to go over quota.",
			asked(reason.Step), reason.Queue, asked(share.Quota), asked(share.Protected))
	}
	in := func(a model.Amounts) string { return Number(r, a[r]) + " " + words[r].unit }
	if reason.Code == model.OverLimit {
		return fmt.Sprintf("%s quota has reached the allowable limit of %s. Limit is %s, currently %s allocated and workload requested %s",
			reason.Queue, words[r].name, in(share.Limit), in(share.Allocated), in(reason.Step))
	}
	return fmt.Sprintf("Workload may not reclaim from other queues: %s has a fair share of %s, currently %s allocated and workload requested %s",
		reason.Queue, asked(share.Fair), in(share.Allocated), in(reason.Step))
}
