package report

import (
	"bytes"
	_ "embed"
	"fmt"
	"html"
	"strings"
)

//go:embed page.css
var style string

// markup is a page being written. A template would not do: one that can call methods by name makes
// the linker keep every method of every type, which adds two fifths to the program and swells the scheduler's memory.
type markup struct{ bytes.Buffer }

// put writes a line of HTML. It escapes the values, which may stand in text or within quotes.
func (m *markup) put(format string, values ...any) {
	escaped := make([]any, len(values))
	for i, value := range values {
		escaped[i] = html.EscapeString(fmt.Sprint(value))
	}
	fmt.Fprintf(m, format+"\n", escaped...)
}

func (m *markup) page(p *page) {
	m.put(`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta content="light dark" name="color-scheme">
<title>Allot simulation</title>`)
	m.WriteString("<style>\n" + style + "</style>\n")
	m.put(`<h1>Allot simulation</h1><p>%v</p>`, p.Subtitle)
	m.summary(p)
	for _, changes := range p.Changes {
		m.listing(changes)
	}
	m.occupancy(p)
	m.bars(p, p.Delivery, "Owed and delivered", "GPU-hours owed and delivered to each team",
		"GPU-hours delivered (solid) out of those owed (pale). Each hour, a team is owed the smaller of its allocation and its demand. "+
			"Time beyond that does not count.")
	const waits = "From submission to first start: the median (solid) and the 90th percentile (pale), on a logarithmic scale. "
	m.bars(p, p.TeamWaits, "Waits by team", "Waits by team",
		waits+"A team whose allocation is cut is owed less, so it can get more of what it is owed and still wait longer.")
	m.bars(p, p.Waits, "Waits by job size", "Waits by job size",
		waits+"A job that never started counts with its wait so far. Debug jobs fit one node and declare at most 15 minutes.")
	m.put(`</html>`)
}

func (m *markup) summary(p *page) {
	m.put(`<section><table><thead><tr><th>Policy</th>`)
	for i, name := range p.Policies {
		m.put(`<th class="s%v"><i></i>%v</th>`, i, name)
	}
	m.put(`</tr></thead><tbody>`)
	for _, row := range p.Summary[1:] {
		if indented := strings.HasPrefix(row[0], " "); indented {
			m.put(`<tr><th scope="row" class="part">%v</th>`, row[0])
		} else {
			m.put(`<tr><th scope="row">%v</th>`, row[0])
		}
		m.endRow("td", row[1:])
	}
	m.put(`</tbody></table></section>`)
}

func (m *markup) endRow(tag string, cells []string) {
	for _, cell := range cells {
		m.put(`<%v>%v</%[1]v>`, tag, cell)
	}
	m.put(`</tr>`)
}

func (m *markup) listing(l listing) {
	m.put(`<section><h2>What would happen under %v</h2>`, l.Policy)
	defer m.put(`</section>`)
	if len(l.Rows) <= 1 {
		m.put(`<p>None of the cluster's workloads would start or be evicted.</p>`)
		return
	}
	m.put(`<table class="listing"><thead><tr>`)
	m.endRow("th", l.Rows[0])
	m.put(`</thead><tbody>`)
	for _, row := range l.Rows[1:] {
		m.put(`<tr>`)
		m.endRow("td", row)
	}
	m.put(`</tbody></table>`)
	if l.More > 0 {
		m.put(`<p>And %v more.</p>`, l.More)
	}
}

// openChart begins a chart's section, with the key to its colours.
func (m *markup) openChart(p *page, title, text string) {
	m.put(`<section><h2>%v</h2><p>%v</p>`, title, text)
	if len(p.Policies) == 1 {
		return
	}
	m.put(`<p class="key">`)
	for i, name := range p.Policies {
		m.put(`<span class="s%v"><i></i>%v</span>`, i, name)
	}
	m.put(`</p>`)
}

func (m *markup) occupancy(p *page) {
	m.openChart(p, "Occupancy", "The part of the available GPUs that jobs held, busy or not.")
	m.put(`<svg viewBox="0 0 900 245" role="img" aria-label="Occupancy over time">`)
	for _, t := range p.Occupancy.Up {
		m.put(`<line x1="50" x2="880" y1="%[1]v" y2="%[1]v"/><text x="42" y="%[1]v" text-anchor="end">%v</text>`, t.At, t.Label)
	}
	for _, t := range p.Occupancy.Across {
		m.put(`<line x1="%[1]v" x2="%[1]v" y1="220" y2="225"/><text x="%[1]v" y="235" text-anchor="middle">%v</text>`, t.At, t.Label)
	}
	for i, points := range p.Occupancy.Lines {
		m.put(`<polyline class="s%v" points="%v"/>`, i, points)
	}
	m.put(`</svg></section>`)
}

func (m *markup) bars(p *page, chart barChart, title, label, text string) {
	if len(chart.Groups) == 0 {
		return
	}
	m.openChart(p, title, text)
	m.put(`<svg viewBox="0 0 900 %v" aria-label="%v">`, chart.Height, label)
	for _, t := range chart.Ticks {
		m.put(`<line x1="%[1]v" x2="%[1]v" y2="%[2]v"/><text x="%[1]v" y="%[2]v" dy="12" text-anchor="middle">%v</text>`, t.At, chart.Foot, t.Label)
	}
	for _, group := range chart.Groups {
		m.put(`<text class="name" x="140" y="%v"><title>%v</title>%v</text>`, group.Y, group.Name, group.Label)
		for i, b := range group.Bars {
			m.put(`<g class="s%v"><rect class="pale" x="150" y="%v" width="%v" height="14" rx="2"/>`, i, b.Y, b.Pale)
			m.put(`<rect x="150" y="%v" width="%v" height="14" rx="2"/>`, b.Y, b.Solid)
			m.put(`<text class="value" x="%v" y="%v" dy="7">%v</text></g>`, b.TextX, b.Y, b.Text)
		}
	}
	m.put(`</svg></section>`)
}
