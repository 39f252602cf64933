package checker

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Counts says how often each thing happened, by name.
type Counts map[string]int

// Count tallies a history. The final pass counts only as "final_pass".
func Count(h *History) Counts {
	counts := Counts{}
	for _, fault := range h.Faults {
		counts[string(fault.Kind)]++
	}
	counts.addTries(h)
	executed := map[Subject]bool{}
	for _, arrival := range h.Arrivals {
		switch {
		case arrival.Outcome == Open:
			counts["turned_away"]++
		case executed[arrival.Subject]:
			counts["resends"]++
		default:
			counts["executions"]++
			executed[arrival.Subject] = true
		}
		if arrival.End-arrival.Start > h.Timeout {
			counts["late_results"]++
		}
	}
	for _, lookup := range h.Lookups {
		if lookup.Outcome == Open {
			counts["lookups_absent"]++
		}
	}
	for _, action := range h.Actions {
		switch {
		case action.Effect == Declined:
			counts["operator_races_lost"]++
		case action.Effect == InDoubt:
		case action.Erase:
			counts["erasures"]++
		case action.Outcome == Open:
			counts["releases"]++
		default:
			counts["resolutions"]++
		}
	}
	return counts
}

func (c Counts) addTries(h *History) {
	names := map[Reply]string{
		Lost: "lost_answers", Replayed: "replays", InProgress: "in_progress", Conflict: "conflicts",
		OutcomeUnknown: "unknowns", StoreUnavailable: "store_unavailable",
	}
	fromLookup := map[Digest]bool{}
	for _, lookup := range h.Lookups {
		fromLookup[lookup.Response] = true
	}
	for _, try := range h.Tries {
		if try.Reply == Replayed && fromLookup[try.Response] {
			c["reconciled"]++
			delete(fromLookup, try.Response)
		}
		if try.Final {
			c["final_pass"]++
		} else if try.Reply != Unreachable {
			c["requests"]++
			if name, named := names[try.Reply]; named {
				c[name]++
			}
		}
	}
}

// Short lists the counts that are below their floors. A run with any proves too little.
func (c Counts) Short(floors Counts) (short []string) {
	for _, name := range slices.Sorted(maps.Keys(floors)) {
		if c[name] < floors[name] {
			short = append(short, fmt.Sprintf("%s: %d of %d", name, c[name], floors[name]))
		}
	}
	return short
}

func (c Counts) String() string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(c)) {
		pairs = append(pairs, fmt.Sprintf("%s=%d", name, c[name]))
	}
	return strings.Join(pairs, " ")
}
