package fields

import (
	"strconv"
	"strings"
)

// selector is a node in the tree of a plan's paths. Readers walk the tree in
// step with the message. Nil stands for a place that no path leads to.
type selector struct {
	children map[string]*selector
	wanted   bool
	slot     int
	ignored  bool
	only     bool
	onlySlot int
}

func (s *selector) ensureChild(part string) *selector {
	if s.children == nil {
		s.children = make(map[string]*selector)
	}
	if s.children[part] == nil {
		s.children[part] = &selector{}
	}
	return s.children[part]
}

func (s *selector) child(name []byte) *selector {
	if s == nil {
		return nil
	}
	return s.children[string(name)]
}

func (s *selector) element(index int) *selector {
	if s == nil || s.children == nil {
		return nil
	}
	var digits [20]byte
	return s.child(strconv.AppendInt(digits[:0], int64(index), 10))
}

func (s *selector) isWanted() bool { return s != nil && s.wanted }

func comparePaths(a, b Path) int { return strings.Compare(a.text, b.text) }
