package fields

import (
	"cmp"
	"maps"
	"slices"
)

// Replace returns jsonBody with new values at those JSON paths that exist in it,
// and every other byte as it was. Absent values change nothing. If one path lies
// inside another, the outer one wins. A body that is not JSON is returned as is,
// and the input is never modified.
func Replace(jsonBody []byte, values map[Path]Value) []byte {
	plan := NewPlan(slices.Collect(maps.Keys(values)), nil)
	d := Document{plan: plan, findings: make([]finding, len(plan.slots))}
	if _, err := readJSON(jsonBody, d.newPass(JSON, false)); err != nil {
		return jsonBody
	}

	var edits []finding
	for path, value := range values {
		if found := d.findings[plan.slots[path]]; found.end > 0 && value.Kind != Absent {
			edits = append(edits, finding{value: value, start: found.start, end: found.end})
		}
	}
	if len(edits) == 0 {
		return jsonBody
	}
	slices.SortFunc(edits, func(a, b finding) int { return cmp.Compare(a.start, b.start) })

	text := trimBOM(jsonBody)
	out := append(make([]byte, 0, len(jsonBody)), jsonBody[:len(jsonBody)-len(text)]...)
	var copied int64
	for _, edit := range edits {
		if edit.start >= copied {
			out = edit.value.AppendJSON(append(out, text[copied:edit.start]...))
			copied = edit.end
		}
	}
	return append(out, text[copied:]...)
}
