package api

// VerdictAnnotation, on a waiting PodGroup, holds the values behind its verdict for which KAI's schema of
// the status has no field. It is JSON, and absent if there are none.
const VerdictAnnotation = "allot.sh/verdict"
