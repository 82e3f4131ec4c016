package v1alpha1

import (
	"fmt"
	"math"
	"regexp"
	"time"
)

// Duration is a length of time in Go's notation, with d for days and w for weeks
// besides, such as "90s" or "1d12h". The empty string means that the field is absent.
//
// It stays text so that one malformed value cannot fail the list that holds it.
//
// +kubebuilder:validation:MaxLength=64
// +kubebuilder:validation:Pattern=`^(0|([0-9]+([.][0-9]+)?(ns|us|ms|s|m|h|d|w))+)$`
type Duration string

// durationTerm matches a number and its unit at the start of a Duration.
var durationTerm = regexp.MustCompile(`^([0-9.]+)([^0-9.]+)`)

// Parse returns the length of time, which is zero for an absent field.
func (d Duration) Parse() (time.Duration, error) {
	malformed := fmt.Errorf("%q is not a duration such as 90s or 1d12h", string(d))
	var total time.Duration
	for rest := string(d); rest != "" && d != "0"; {
		term := durationTerm.FindStringSubmatch(rest)
		if term == nil {
			return 0, malformed
		}
		text, times := term[0], int64(1)
		switch term[2] {
		case "d":
			text, times = term[1]+"h", 24
		case "w":
			text, times = term[1]+"h", 7*24
		}
		length, err := time.ParseDuration(text)
		if err != nil || int64(length) > int64(math.MaxInt64-total)/times {
			return 0, malformed
		}
		total, rest = total+length*time.Duration(times), rest[len(term[0]):]
	}
	return total, nil
}
