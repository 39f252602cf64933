package main

import (
	"bytes"
	"fmt"
	"html"
	"slices"
)

// spread returns the median, the least and the greatest of a figure over the rounds.
func (c *comparison) spread(figure func(pair) float64) (median, least, most float64) {
	values := make([]float64, len(c.pairs))
	for i, p := range c.pairs {
		values[i] = figure(p)
	}
	slices.Sort(values)
	n := len(values)
	return (values[n/2] + values[(n-1)/2]) / 2, values[0], values[n-1]
}

func (c *comparison) median(figure func(pair) float64) float64 {
	median, _, _ := c.spread(figure)
	return median
}

func (c *comparison) result(p pair) float64 {
	if c.latency != nil {
		return (c.latency(p.subject) - c.latency(p.baseline)).Seconds() * 1000
	}
	return p.subject.perSecond / p.baseline.perSecond
}

// writtenPerRequest is over all rounds, since a compaction falls in only some.
func (c *comparison) writtenPerRequest() float64 {
	var written, requests int
	for _, p := range c.pairs {
		written, requests = written+p.subject.written, requests+p.subject.requests
	}
	return float64(written) / float64(requests)
}

func printTable(cases []*comparison) {
	fmt.Println("| Case | Median | Range | Requests/s | Against | Written for each request |\n|---|---|---|---|---|---|")
	for _, c := range cases {
		median, least, most := c.spread(c.result)
		unit := ""
		if c.latency != nil {
			unit = " ms"
		}
		fmt.Printf("| %s | %.2f%s | %.2f to %.2f | %.0f | %.0f | %.1f KB |\n", c.name, median, unit, least, most,
			c.median(func(p pair) float64 { return p.subject.perSecond }),
			c.median(func(p pair) float64 { return p.baseline.perSecond }),
			c.writtenPerRequest()/1000)
	}
}

// drawChart has a bar for each ratio, with its range as a line and its aim as a tick.
func drawChart(cases []*comparison) []byte {
	const left, width, row, top = 400.0, 380.0, 26, 34
	ratios := slices.DeleteFunc(slices.Clone(cases), func(c *comparison) bool { return c.latency != nil })
	greatest := 1.0
	for _, c := range ratios {
		_, _, most := c.spread(c.result)
		greatest = max(greatest, most, c.aim)
	}
	x := func(ratio float64) float64 { return left + ratio/greatest*width }
	height := top + row*len(ratios) + 8

	var svg bytes.Buffer
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 840 %d" font-family="sans-serif" font-size="13">
<rect width="840" height="%[1]d" fill="#fff"/>
<text x="%.0f" y="20" text-anchor="end" fill="#555">Ratio of requests a second: median, range, and aim in red</text>
<text x="%.1f" y="20" text-anchor="middle" fill="#555">1.0</text>
<path d="M%.1[3]f 26V%[1]d" stroke="#bbb"/>
`, height, left-10, x(1))
	for i, c := range ratios {
		median, least, most := c.spread(c.result)
		y := top + row*i
		fmt.Fprintf(&svg, `<text x="%.0f" y="%d" text-anchor="end">%s</text>`, left-10, y+13, html.EscapeString(c.name))
		fmt.Fprintf(&svg, `<rect x="%.0f" y="%d" width="%.1f" height="18" fill="#7fb2d9"/>`, left, y, x(median)-left)
		fmt.Fprintf(&svg, `<path d="M%.1f %dH%.1f" stroke="#123"/>`, x(least), y+9, x(most))
		if c.aim > 0 {
			fmt.Fprintf(&svg, `<path d="M%.1f %dv22" stroke="#c33" stroke-width="2"/>`, x(c.aim), y-2)
		}
		fmt.Fprintf(&svg, `<text x="%.1f" y="%d">%.2f</text>`+"\n", left+3, y+13, median)
	}
	svg.WriteString("</svg>\n")
	return svg.Bytes()
}
