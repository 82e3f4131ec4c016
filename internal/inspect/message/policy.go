package message

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"

	"allot.sh/allot/api"
	"allot.sh/allot/internal/model"
)

// aboutPolicy returns the sentence for a reason that comes of the limits on each job or each user.
func aboutPolicy(r model.Reason) string {
	asked, held, most := Number(model.GPU, r.Step[model.GPU]), Number(model.GPU, r.Share.Allocated[model.GPU]), Amount(model.GPU, r.Share.Limit[model.GPU])
	source := fmt.Sprintf("QueuePolicy '%s'", r.Policy)
	switch r.Code {
	case model.ClassClosed:
		if r.Policy == "" {
			return fmt.Sprintf("Priority class '%s' is for the cluster's own services, and no QueuePolicy opens it to queue '%s'", r.Text, r.Queue)
		}
		return fmt.Sprintf("Priority class '%s' is not allowed: %s allows only %s", r.Text, source, strings.Join(r.Classes, ", "))
	case model.LongRun:
		return fmt.Sprintf("%s is %s, and %s allows at most %s", api.MaxRuntimeAnnotation, Duration(r.Delay), source, Duration(r.Most))
	case model.LongContract:
		if r.Policy == "" {
			source = fmt.Sprintf("the budget of queue '%s'", r.Queue)
		}
		return fmt.Sprintf("%s is %s, and %s allows at most %s", api.MinRuntimeAnnotation, Duration(r.Delay), source, Duration(r.Most))
	case model.OverJobGPUs:
		return fmt.Sprintf("%s allows each job %s. This workload has %s, and asks for %s more", source, most, held, asked)
	case model.OverUserGPUs:
		return fmt.Sprintf("%s allows each user %s. This workload's user has %s, and it asks for %s more", source, most, held, asked)
	}
	return fmt.Sprintf("%s lets each user run %s at once, and this workload's user has %d", source, english.Plural(r.Need, "job", "jobs"), r.Have)
}
