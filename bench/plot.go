package main

import (
	"fmt"
	"strings"
)

type bar struct {
	name string
	rate float64
}

// A panel shows one scenario's calls per second, with its own scale.
type panel struct {
	title string
	bars  []bar
}

// renderSVG returns an SVG with the panels in two columns.
func renderSVG(panels []panel) []byte {
	const width, labels, maxBarLength, row, heading = 420, 135, 220, 22, 52
	rows := 0
	for _, p := range panels {
		rows = max(rows, len(p.bars))
	}
	height := heading + rows*row
	svg := fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" `+
		`font-family="sans-serif" font-size="13" fill="#1f2937">
<rect width="100%%" height="100%%" fill="#fff"/>
`, 2*width, (len(panels)+1)/2*height+row)
	for i, p := range panels {
		x, y := i%2*width, i/2*height+heading
		maxRate := 0.0
		svg = fmt.Appendf(svg, "<text x=\"%d\" y=\"%d\" font-weight=\"bold\">%s: calls a second</text>\n",
			x+12, y-14, p.title)
		for _, b := range p.bars {
			maxRate = max(maxRate, b.rate)
		}
		for j, b := range p.bars {
			top := y + j*row
			length := int(b.rate / maxRate * maxBarLength)
			color := "#9ca3af"
			if strings.HasPrefix(b.name, "gateway") {
				color = "#2563eb"
			}
			svg = fmt.Appendf(svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`+
				`<rect x="%d" y="%d" width="%d" height="16" fill="%s"/><text x="%d" y="%d">%.0f</text>`+"\n",
				x+labels-6, top+13, b.name, x+labels, top, length, color, x+labels+length+6, top+13, b.rate)
		}
	}
	return append(svg, "</svg>\n"...)
}
