package fields

import "slices"

// Canonical selects what canonical digests cover. Each list acts per source, so
// Only json.id leaves the query, or an XML body, compared whole.
type Canonical struct {
	// Ignore lists fields to leave out. Only lists the fields that count, minus
	// what Ignore names inside them; if a message has none, all of it counts.
	Ignore, Only []Path
}

// Plan says what to read from each message. It is safe for concurrent use.
type Plan struct {
	roots          [len(sourceNames)]*selector // nil for a source that no path names
	slots          map[Path]int                // where a Document keeps each wanted value
	only           []Path                      // sorted, as digests list them
	canonical      bool
	canonicalForms bool // Ignore or Only names a form field
}

// NewPlan prepares to read the wanted fields and, unless canonical is nil, to
// compute canonical digests.
func NewPlan(wanted []Path, canonical *Canonical) *Plan {
	p := &Plan{slots: make(map[Path]int, len(wanted)), canonical: canonical != nil}
	if canonical != nil {
		for _, path := range canonical.Ignore {
			p.selectorFor(path).ignored = true
		}
		p.only = slices.Compact(slices.SortedFunc(slices.Values(canonical.Only), comparePaths))
		for slot, path := range p.only {
			s := p.selectorFor(path)
			s.only, s.onlySlot = true, slot
		}
		p.canonicalForms = p.roots[Form] != nil
	}
	for _, path := range wanted {
		if s := p.selectorFor(path); !s.wanted {
			s.wanted, s.slot = true, len(p.slots)
			p.slots[path] = s.slot
		}
	}
	return p
}

// NeedsBody reports whether Read looks at a message's body.
func (p *Plan) NeedsBody() bool {
	return p.canonical || p.roots[JSON] != nil || p.roots[XML] != nil || p.roots[Form] != nil
}

func (p *Plan) selectorFor(path Path) *selector {
	if p.roots[path.source] == nil {
		p.roots[path.source] = &selector{}
	}
	s := p.roots[path.source]
	for _, part := range path.parts() {
		s = s.ensureChild(part)
	}
	return s
}
