package api

import "strings"

// SubmitterPrefix begins the annotation that names who created a workload, PodGroup or pod, as the
// API server authenticated them. An admission policy checks it, and adds it where the cluster can mutate.
const SubmitterPrefix = "submitter.allot.sh/"

// SubmitterAnnotation returns the key for a kind, such as "submitter.allot.sh/job".
// On an object of any other kind it is a copy that means nothing.
func SubmitterAnnotation(kind string) string { return SubmitterPrefix + strings.ToLower(kind) }

// The keys for the two kinds that the scheduler reads.
const (
	PodSubmitterAnnotation   = SubmitterPrefix + "pod"
	GroupSubmitterAnnotation = SubmitterPrefix + "podgroup"
)

// SubmitForOthersVerb, in an RBAC rule for PodGroups, lets a portal or pipeline name someone else as the submitter.
const SubmitForOthersVerb = "submit-for-others"
