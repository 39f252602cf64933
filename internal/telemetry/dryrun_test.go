package telemetry

import (
	"fmt"
	"testing"
)

func TestDryRunKeepsTotalsAndActiveCallersWithinItsLimit(t *testing.T) {
	dryRun.DryRun = DryRun{}
	const passers = 2 * MaxSightings
	for i := range passers {
		Observed(Sighting{Decision: "replayed", Client: fmt.Sprint("passer-", i)})
		Observed(Sighting{Decision: "replayed", Client: "regular", Key: fmt.Sprint(i)})
	}
	summary := DryRunSoFar()
	if len(summary.Sightings) != MaxSightings || len(summary.Totals) != 1 || summary.Totals[0].Count != 2*passers {
		t.Fatalf("got %d sightings, and totals %v", len(summary.Sightings), summary.Totals)
	}
	if top := summary.Sightings[0]; top.Client != "regular" || top.Count != passers || top.Key != fmt.Sprint(passers-1) {
		t.Errorf("the first line is %+v", top)
	}
}
