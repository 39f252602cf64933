package telemetry

import (
	"cmp"
	"slices"
	"sync"
	"time"
)

// MaxSightings bounds the dry run's summary. Past it, the stalest line gives way.
const MaxSightings = 200

// Sighting sums up the requests of one client that observe forwarded, but
// would have answered in the same way.
type Sighting struct {
	Namespace string `json:"namespace"`
	Decision  string `json:"decision"`
	// Client is the caller's address. Credentials are never kept.
	Client string `json:"client"`
	Count  int64  `json:"count"`
	// These are of the latest request.
	Last      time.Time `json:"last"`
	UserAgent string    `json:"user_agent"`
	Key       string    `json:"key"`
	ID        string    `json:"id"`
}

// Total is how often observe would have given one answer in a namespace.
type Total struct {
	Namespace string `json:"namespace"`
	Decision  string `json:"decision"`
	Count     int64  `json:"count"`
}

// DryRun is what observe has seen since the process started.
type DryRun struct {
	Since     time.Time  `json:"since"`
	Totals    []Total    `json:"totals"`
	Sightings []Sighting `json:"sightings"`
}

var dryRun = struct {
	sync.Mutex
	DryRun
}{DryRun: DryRun{Since: time.Now().UTC()}}

// Observed adds a request to the dry run's summary.
func Observed(seen Sighting) {
	dryRun.Lock()
	defer dryRun.Unlock()
	total := slices.IndexFunc(dryRun.Totals, func(t Total) bool {
		return t.Namespace == seen.Namespace && t.Decision == seen.Decision
	})
	if total < 0 {
		total, dryRun.Totals = len(dryRun.Totals), append(dryRun.Totals, Total{seen.Namespace, seen.Decision, 0})
	}
	dryRun.Totals[total].Count++

	// The list is kept from the stalest to the freshest.
	list := dryRun.Sightings
	seen.Count = 1
	if i := slices.IndexFunc(list, func(s Sighting) bool {
		return s.Client == seen.Client && s.Decision == seen.Decision && s.Namespace == seen.Namespace
	}); i >= 0 {
		seen.Count += list[i].Count
		list = slices.Delete(list, i, i+1)
	} else if len(list) == MaxSightings {
		list = slices.Delete(list, 0, 1)
	}
	list = append(list, seen)
	dryRun.Sightings = list
}

// DryRunSoFar returns the summary, with the largest counts first.
func DryRunSoFar() DryRun {
	dryRun.Lock()
	summary := DryRun{dryRun.Since, append([]Total{}, dryRun.Totals...), append([]Sighting{}, dryRun.Sightings...)}
	dryRun.Unlock()
	slices.SortStableFunc(summary.Totals, func(a, b Total) int { return cmp.Compare(b.Count, a.Count) })
	slices.SortStableFunc(summary.Sightings, func(a, b Sighting) int { return cmp.Compare(b.Count, a.Count) })
	return summary
}
