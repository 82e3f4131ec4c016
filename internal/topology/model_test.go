package topology_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"allot.sh/allot/internal/topology"
	"allot.sh/allot/internal/topology/fabrictest"
)

const unbalanced = `{"version": 1,
"switches": [{"id": "core"}, {"id": "spine", "parent": "core", "name": "Spine", "members": ["spine", "s2"]},
  {"id": "l1", "parent": "spine"}, {"id": "l2", "parent": "core"}, {"id": "apart"}],
"hosts": [{"name": "a", "leaf": "l1", "domain": "d", "subDomain": "d.1", "instance": "i-1"}, {"name": "b", "leaf": "l2"}, {"name": "c", "leaf": "apart"}, {"name": "d"}]}`

func TestShortPathsArePaddedWithoutSharing(t *testing.T) {
	m, err := topology.ReadJSON(fabrictest.Input(unbalanced), fabrictest.Ignore)
	if err != nil {
		t.Fatal(err)
	}
	if got, want := fmt.Sprint(m.Tiers()), "3 map[apart:[apart apart apart] l1:[l1 spine core] l2:[l2 l2 core]]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if got, want := m.Summary(), "4 hosts, 3 leaves, 3 tiers, 1 accelerator domain"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestBadJSONIsRefused(t *testing.T) {
	var chain []string
	for i := range 16 {
		chain = append(chain, fmt.Sprintf(`{"id": "s%d", "parent": "s%d"}`, i, i+1))
	}
	for text, want := range map[string]string{
		unbalanced[:150]:             "file: line 3: unexpected end",
		`{}`:                         `no "version"`,
		`{"version": 2, "new": 1}`:   "it is version 2",
		`{"version": 1, "host": []}`: `unknown field "host"`,
		`{"version": 1, "switches": [{"id": "a", "parent": "b"}, {"id": "b", "parent": "a"}]}`: "cycle: a -> b -> a",
		`{"version": 1, "switches": [{"id": "a", "parent": "b"}]}`:                             `switch a is under "b", which is not listed`,
		`{"version": 1, "switches": [{"id": "a"}, {"id": "a"}]}`:                               "switch a is listed twice",
		`{"version": 1, "switches": [` + strings.Join(chain, ",") + `, {"id": "s16"}]}`:        "limit of 15 tiers",
		`{"version": 1, "hosts": [{"name": "a", "leaf": "l"}]}`:                                `host a is under "l"`,
		`{"version": 1, "hosts": [{"name": "a"}, {"name": "a"}]}`:                              "host a is listed twice",
		`{"version": 1, "hosts": [{"name": "a\nSwitchName=x"}]}`:                               `host 1: "a\nSwitchName=x" cannot be a name`,
		`{"version": 1, "hosts": [{"name": "a "}]}`:                                            "no space at either end",
		`{"version": 1, "hosts": [{"name": "a", "subDomain": "r"}]}`:                           "sub-domain but no domain",
	} {
		_, err := topology.ReadJSON(fabrictest.Input(text), fabrictest.Ignore)
		fabrictest.ExpectError(t, err, want)
	}
}

func FuzzJSON(f *testing.F) {
	f.Add(unbalanced)
	f.Add(`{"version": 1, "switches": [{"id": "s"}, {"id": "l", "parent": "s"}], "hosts": [{"name": "a", "leaf": "s"}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		m, err := topology.ReadJSON(fabrictest.Input(text), fabrictest.Ignore)
		if err != nil {
			return
		}
		first, _ := m.JSON()
		again, err := topology.ReadJSON(fabrictest.Input(first), fabrictest.Ignore)
		if err != nil {
			t.Fatal(err)
		}
		if second, _ := again.JSON(); second != first {
			t.Errorf("%s became %s", first, second)
		}
	})
}

func TestPathsMerge(t *testing.T) {
	var placements []topology.Placement
	for name, path := range map[string]string{"a": "c s1 l1", "b": "c s1 l1", "c": "c s2 l1", "d": "c s1", "e": ""} {
		placements = append(placements, topology.Placement{Host: topology.Host{Name: name}, Path: strings.Fields(path)})
	}
	var warnings fabrictest.Warnings
	m, err := topology.FromPaths(placements, warnings.Warn)
	if err != nil {
		t.Fatal(err)
	}
	if got, want := fabrictest.Shape(m), "(((a b) (d)) ((c))) e"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	warnings.Expect(t, "told apart by a suffix: l1", "hosts on a spine, given a leaf of their own under it: d on s1")
}

func TestHostsMatchNodes(t *testing.T) {
	var placements []topology.Placement
	for name := range strings.FieldsSeq("exact UPPER short long.ib.example twin other.a.example 10.0.0.1 storage") {
		placements = append(placements, topology.Placement{Host: topology.Host{Name: name}, Path: []string{"under-" + name}})
	}
	m, _ := topology.FromPaths(placements, fabrictest.Ignore)
	var warnings fabrictest.Warnings
	m = m.Match(strings.Fields("exact exact.example upper short.example long twin.a twin.b other.b.example 10.0.0.2"), warnings.Warn)
	if got, want := fabrictest.Shape(m), "(exact) (long) (short.example) (upper) 10.0.0.2 exact.example other.b.example twin.a twin.b"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	warnings.Expect(t, "name map: other.b.example, twin.a, twin.b")
}

func TestNameMapsAsPeopleSaveThem(t *testing.T) {
	const plain = "# rack 1\nH-0002c90300000010 gpu1\n\n0x2C90300000020\t\"gpu2 HCA-1\" # moved\ni-0abc gpu3\n"
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	for _, text := range []string{
		plain, wide, "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n") + "\x1a", strings.ReplaceAll(plain, "\n", "\r"),
		"host,guid\ngpu1,0x0002c90300000010\n0x2C90300000020\u00a0gpu2 HCA-1\ni-0abc|gpu3",
		"Adapters\nGUID;Host\n0002:c903:0000:0010;gpu1;\n;;\n\"2c90300000020\";\"gpu2 HCA-1\"\nI-0ABC;gpu3",
	} {
		names, err := topology.ReadNameMap(fabrictest.Input(text))
		got := []string{names.Name("2c90300000010"), names.Name("H-0002c90300000020"), names.Name("i-0abc")}
		if err != nil || len(names) != 3 || !slices.Equal(got, []string{"gpu1", "gpu2 HCA-1", "gpu3"}) {
			t.Errorf("%q gave %v, %v", text, names, err)
		}
	}
	for text, want := range map[string]string{
		"0x1 a\n0x2\n":              `line 2: "0x2" is not an ID followed by a name`,
		"0x1 a\r\r\nH-01 b\n":       `line 2: H-01 is named "b" here and "a" above`,
		"1.23457E+15,a\n":           "line 1: \"1.23457E+15,a\" starts with a rounded number",
		"H-0002c90300000010\n0x2 b": "line 1: ",
		"guid,host\n":               "no line has an ID",
		"\x1f\x8b\x00":              "not a text file",
	} {
		_, err := topology.ReadNameMap(fabrictest.Input(text))
		fabrictest.ExpectError(t, err, want)
	}
}

func FuzzNameMap(f *testing.F) {
	f.Add("guid,host\n0x1 \"a b\"\nH-02;c # d\n")
	f.Fuzz(func(t *testing.T, text string) {
		names, err := topology.ReadNameMap(fabrictest.Input(text))
		for _, name := range names {
			if err == nil && (name == "" || name != topology.Printable(name)) {
				t.Errorf("it gave the name %q", name)
			}
		}
	})
}

func TestALineHasALimit(t *testing.T) {
	_, err := topology.ReadNameMap(fabrictest.Input("0x1 a\n" + strings.Repeat("x", 1<<20+1)))
	fabrictest.ExpectError(t, err, "line 2: longer than the limit of 1 MiB")
}

func TestNamesSortAsPeopleCount(t *testing.T) {
	want := strings.Fields("n n0 n01 n1 n1a n2 n10 n10-2 n10-11 na")
	got := slices.Clone(want)
	slices.Reverse(got)
	if slices.SortFunc(got, topology.Compare); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
