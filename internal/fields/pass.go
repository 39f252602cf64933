package fields

import "crypto/sha256"

// pass is the state that every format's reader shares: one reading of one source.
type pass struct {
	encoder
	source     Source
	root       *selector
	findings   []finding
	canonical  bool // cleared when the message turns out to have no faithful digest
	onlyPaths  []Path
	onlyValues [][]byte
}

func (d *Document) newPass(source Source, canonical bool) *pass {
	return &pass{
		source:     source,
		root:       d.plan.roots[source],
		findings:   d.findings,
		canonical:  canonical,
		onlyPaths:  d.plan.only,
		onlyValues: make([][]byte, len(d.plan.only)),
	}
}

// applyRules takes note of what was just encoded from start on if `only` names
// it, and reports whether `ignore` does.
func (p *pass) applyRules(s *selector, start int) (ignored bool) {
	if s == nil {
		return false
	}
	if s.only {
		p.onlyValues[s.onlySlot] = append(p.onlyValues[s.onlySlot], p.buf[start:]...)
	}
	return s.ignored
}

// finishEntry keeps the entry that began at start, or drops it.
func (p *pass) finishEntry(start int, ignored bool) {
	if ignored {
		p.buf = p.buf[:start]
		return
	}
	p.endEntry(start)
}

// digest ends a pass that has left the whole message's value on the stack.
func (p *pass) digest() digest {
	if !p.canonical {
		return digest{}
	}
	var selected []byte
	for slot, values := range p.onlyValues {
		if len(values) > 0 {
			selected = appendSized(appendSized(selected, p.onlyPaths[slot].text), values)
		}
	}
	input := appendSized(make([]byte, 0, 128), p.source.String())
	if len(selected) > 0 {
		input = append(append(input, tagOnly), selected...)
	} else {
		// Also when no `only` field is present: a typo must not make all messages equal.
		input = append(append(input, tagWhole), p.buf...)
	}
	return digest{sum: sha256.Sum256(input), ok: true}
}
