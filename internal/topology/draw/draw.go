// Package draw shows a topology to people, as text or as SVG.
package draw

import (
	"fmt"
	"html"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize/english"

	"allot.sh/allot/internal/topology"
	"allot.sh/allot/internal/topology/slurm"
)

// box is one item of a drawing.
type box struct {
	title    string
	isHosts  bool
	children []box
}

func boxes(m *topology.Model) []box {
	var top []box
	for _, root := range m.Roots() {
		top = append(top, branchBox(root))
	}
	loose := slices.DeleteFunc(slices.Clone(m.Hosts), func(h topology.Host) bool { return h.Leaf != "" })
	if len(loose) > 0 {
		top = append(top, box{title: "under no switch: " + english.Plural(len(loose), "host", "hosts"), children: hostBoxes(loose)})
	}
	return top
}

func branchBox(b *topology.Branch) box {
	own := box{title: b.Title() + ": " + english.Plural(b.Size, "host", "hosts"), children: hostBoxes(b.Hosts)}
	for _, child := range b.Children {
		own.children = append(own.children, branchBox(child))
	}
	return own
}

// hostBoxes gives one hostlist for each accelerator domain.
func hostBoxes(hosts []topology.Host) (lists []box) {
	byRack := map[string][]string{}
	for _, h := range hosts {
		byRack[h.Rack()] = append(byRack[h.Rack()], h.Name)
	}
	for _, rack := range slices.SortedFunc(maps.Keys(byRack), topology.Compare) {
		title := slurm.Compress(byRack[rack])
		if rack != "" {
			title += " in " + rack
		}
		lists = append(lists, box{title: title, isHosts: true})
	}
	return lists
}

// Text draws the forest with one line for each switch and each list of hosts.
func Text(m *topology.Model) string {
	var text strings.Builder
	var write func(b box, lead, indent string)
	write = func(b box, lead, indent string) {
		text.WriteString(lead + b.title + "\n")
		for i, child := range b.children {
			if i < len(b.children)-1 {
				write(child, indent+"├── ", indent+"│   ")
			} else {
				write(child, indent+"└── ", indent+"    ")
			}
		}
	}
	for _, b := range boxes(m) {
		write(b, "", "")
	}
	return text.String()
}

// The measures of the SVG, in pixels. The font is monospaced, so widths follow from lengths.
const (
	letterWidth = 7.3
	boxHeight   = 24
	rowHeight   = 32
	padding     = 8
	gap         = 40
	margin      = 16
	maxLetters  = 72
)

// picture lays a forest out from left to right, so that it grows downwards, the way pages scroll.
type picture struct {
	widths []int // of each column
	rows   int
	body   strings.Builder
}

// SVG draws the forest. A title that had to be shortened shows in full under the pointer.
func SVG(m *topology.Model) string {
	var p picture
	top := boxes(m)
	p.measure(top, 0)
	for _, b := range top {
		p.place(b, 0, margin)
	}
	width := 2*margin - gap
	for _, w := range p.widths {
		width += w + gap
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img" font-family="monospace" font-size="12">
<title>%s</title>
<rect width="100%%" height="100%%" fill="#fff"/>
%s</svg>
`, max(width, 2*margin), 2*margin+p.rows*rowHeight, m.Summary(), p.body.String())
}

func (p *picture) measure(level []box, column int) {
	for _, b := range level {
		if column == len(p.widths) {
			p.widths = append(p.widths, 0)
		}
		letters := utf8.RuneCountInString(shorten(b.title))
		p.widths[column] = max(p.widths[column], int(float64(letters)*letterWidth)+2*padding)
		p.measure(b.children, column+1)
	}
}

// place draws a box midway along its children, and returns the height of its middle.
func (p *picture) place(b box, column, x int) (y int) {
	right := x + p.widths[column]
	var heights []int
	for _, child := range b.children {
		heights = append(heights, p.place(child, column+1, right+gap))
	}
	if heights == nil {
		y = margin + p.rows*rowHeight + rowHeight/2
		p.rows++
	} else {
		y = (heights[0] + heights[len(heights)-1]) / 2
	}
	for _, height := range heights {
		fmt.Fprintf(&p.body, `<path d="M%d %dh%dV%dh%[3]d" fill="none" stroke="#64748b"/>`+"\n", right, y, gap/2, height)
	}
	fill := "#dbeafe"
	if b.isHosts {
		fill = "#dcfce7"
	}
	fmt.Fprintf(&p.body, `<g><title>%s</title><rect x="%d" y="%d" width="%d" height="%d" rx="4" fill="%s" stroke="#64748b"/><text x="%d" y="%d" fill="#0f172a">%s</text></g>`+"\n",
		html.EscapeString(b.title), x, y-boxHeight/2, p.widths[column], boxHeight, fill, x+padding, y+4, html.EscapeString(shorten(b.title)))
	return y
}

// shorten cuts out the middle, since the end of a title holds its count or its domain.
func shorten(title string) string {
	letters := []rune(title)
	if len(letters) <= maxLetters {
		return title
	}
	const tail = maxLetters / 3
	return string(letters[:maxLetters-tail-1]) + "…" + string(letters[len(letters)-tail:])
}
