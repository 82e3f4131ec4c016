package draw_test

import (
	"encoding/xml"
	"slices"
	"strings"
	"testing"

	"allot.sh/allot/internal/topology"
	"allot.sh/allot/internal/topology/draw"
	"allot.sh/allot/internal/topology/fabrictest"
)

func model(t *testing.T) *topology.Model {
	m, err := topology.ReadJSON(fabrictest.Input(`{"version": 1,
		"switches": [{"id": "s", "name": "<script>&\u001b[2J", "members": ["s", "t"]}, {"id": "l1", "parent": "s"}, {"id": "l2", "parent": "s"}],
		"hosts": [{"name": "n1", "leaf": "l1", "domain": "d"}, {"name": "n2", "leaf": "l1", "domain": "d"}, {"name": "n3", "leaf": "l1"},
			{"name": "n4", "leaf": "l2"}, {"name": "`+strings.Repeat("é", 100)+`"}]}`), fabrictest.Ignore)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestText(t *testing.T) {
	want := `s (<script>& [2J and 1 more): 4 hosts
├── l1: 3 hosts
│   ├── n3
│   └── n[1-2] in d
└── l2: 1 host
    └── n4
under no switch: 1 host
└── ` + strings.Repeat("é", 100) + "\n"
	if got := draw.Text(model(t)); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestSVGKeepsTextAsTextAndBoxesApart(t *testing.T) {
	type rect struct {
		X int `xml:"x,attr"`
		Y int `xml:"y,attr"`
		W int `xml:"width,attr"`
		H int `xml:"height,attr"`
	}
	var svg struct {
		rect
		Titles []string   `xml:"g>title"`
		Rects  []rect     `xml:"g>rect"`
		Paths  []struct{} `xml:"path"`
	}
	if err := xml.Unmarshal([]byte(draw.SVG(model(t))), &svg); err != nil {
		t.Fatal(err)
	}
	if len(svg.Rects) != 8 || len(svg.Paths) != 6 || !slices.Contains(svg.Titles, "s (<script>& [2J and 1 more): 4 hosts") {
		t.Errorf("got %+v", svg)
	}
	for i, a := range svg.Rects {
		overlaps := func(b rect) bool { return a.X < b.X+b.W && b.X < a.X+a.W && a.Y < b.Y+b.H && b.Y < a.Y+a.H }
		if a.X+a.W > svg.W || a.Y+a.H > svg.H || slices.ContainsFunc(svg.Rects[:i], overlaps) {
			t.Errorf("%s is outside the picture, or on another box", svg.Titles[i])
		}
	}
}
