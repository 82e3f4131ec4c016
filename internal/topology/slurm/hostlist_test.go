package slurm_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"allot.sh/allot/internal/topology/fabrictest"
	"allot.sh/allot/internal/topology/slurm"
)

func TestHostlists(t *testing.T) {
	for names, want := range map[string]string{
		"n10 n08 n09": "n[08-10]", "n9 n10 n9": "n[9-10]", "n1a n2a": "n1a,n2a", "n3 n02 n1": "n[1,02,3]",
		"n1 n n2": "n,n[1-2]", "r10n1 r2n1 r2n2": "r2n[1-2],r10n1", "S-0002c90200417670 S-0002c90200417671": "S-0002c90200417670,S-0002c90200417671",
	} {
		if got := slurm.Compress(strings.Fields(names)); got != want {
			t.Errorf("%s gave %s, want %s", names, got, want)
		}
	}
	for list, want := range map[string]string{"r[1-2]n[1-2]": "r1n1 r1n2 r2n1 r2n2", "a,,n[09-10,3] b": "a n09 n10 n3 b", "n[1-2]-ib": "n1-ib n2-ib"} {
		if got, err := slurm.Expand(list); err != nil || strings.Join(got, " ") != want {
			t.Errorf("%s gave %v, %v, want %s", list, got, err, want)
		}
	}
	for list, want := range map[string]string{
		"n[3-1]": "runs backwards", "n[1-70000]": "limit of 65536", "n[1-2": "brackets", "n1]": "brackets", "n[[1]]": "not a number", "n[]": "not a number",
		"a[1-60000]b[1-60000]": "limit of 500000", "n[1-99999999999999999999]": "not a number", strings.Repeat("x", 300) + "[1-60000]": "limit of 255",
	} {
		_, err := slurm.Expand(list)
		fabrictest.ExpectError(t, err, want)
	}
}

// randomNames are crowded, so that runs, paddings and prefixes collide.
func randomNames(seed uint64) []string {
	random := rand.New(rand.NewPCG(seed, 0))
	names := make([]string, 1+random.IntN(60))
	for i := range names {
		names[i] = []string{"n", "n-", "r1n", "r01n", "gpu.a"}[random.IntN(5)]
		if random.IntN(10) > 0 {
			names[i] += fmt.Sprintf("%0*d", random.IntN(4), []int{0, 92, 999_999_995}[random.IntN(3)]+random.IntN(14))
		}
		if random.IntN(10) == 0 {
			names[i] += "x"
		}
	}
	return set(names)
}

func set(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

func expectRoundTrip(t *testing.T, names []string) {
	t.Helper()
	list := slurm.Compress(names)
	got, err := slurm.Expand(list)
	if slices.Sort(got); err != nil || !slices.Equal(got, names) {
		t.Fatalf("%v became %s, and then %v, %v", names, list, got, err)
	}
}

func TestHostlistsRoundTrip(t *testing.T) {
	for seed := range uint64(3000) {
		expectRoundTrip(t, randomNames(seed))
	}
	var many []string
	for i := range 70_000 {
		many = append(many, fmt.Sprint("n", i))
	}
	expectRoundTrip(t, set(many))
}

func FuzzHostlist(f *testing.F) {
	f.Add("r[1-2]n[08-11,3],login")
	f.Fuzz(func(t *testing.T, list string) {
		if names, err := slurm.Expand(list); err == nil && len(names) < 1000 {
			expectRoundTrip(t, set(names))
		}
	})
}
