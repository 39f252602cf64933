package integration

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/caddyidempotency/caddy-idempotency/integration/harness"
)

func TestConsoleChoicesDoWhatTheySay(t *testing.T) {
	t.Parallel()
	s := startConsole(t)
	s.wantPage(s.settle("finance", s.unknown("confirmed"), "actor", "someone-else"), http.StatusSeeOther)
	s.Client.Post("confirmed", "{}").WantProblem(t, http.StatusUnprocessableEntity, "RESULT_UNAVAILABLE")
	s.wantPage(s.settle("finance", s.unknown("rejected"), "outcome", "rejected"), http.StatusSeeOther)
	s.Client.Post("rejected", "{}").WantProblem(t, http.StatusUnprocessableEntity, "REJECTED")
	s.wantPage(s.settle("finance", s.unknown("declined"), "outcome", "rejected", "status", "402", "content_type", "text/plain", "body", "no\r\nfunds"), http.StatusSeeOther)
	s.Client.Post("declined", "{}").WantReplayOf(t, harness.Reply{Status: http.StatusPaymentRequired, Body: "no\nfunds"})
	s.ledger.WantTotal(t, 3)

	record := s.unknown("released")
	s.wantPage(s.settle("finance", record, "outcome", "released"), http.StatusOK, "happen twice")
	s.wantPage(s.settle("finance", record, "outcome", "released", "step", "back"), http.StatusOK, "Seen in the books</textarea>")
	s.wantUnchanged(record)
	released := s.settle("finance", record, "outcome", "released", "step", "release")
	s.wantPage(s.get("finance", "/ops/"+released.Header.Get("Location")), http.StatusOK, "You released")
	s.unknown("released")
	s.ledger.WantTotal(t, 5)

	var trail struct {
		Entries []struct{ Actor, Reason string }
	}
	if harness.Decode(t, s.Admin(http.MethodGet, "/idempotency/audit", ""), &trail); len(trail.Entries) != 4 {
		t.Fatalf("want 4 decisions, got %v", trail)
	}
	for _, entry := range trail.Entries {
		if entry.Actor != "finance" || entry.Reason != "Seen in the books" {
			t.Errorf("the trail has %v", entry)
		}
	}
}

func TestConsoleSettlesOnlyUnknownRecords(t *testing.T) {
	t.Parallel()
	s := startConsole(t)
	for key, status := range map[string]int{"confirmed": http.StatusCreated, "rejected": http.StatusPaymentRequired} {
		s.ledger.Answer(harness.Respond(status, "{}"))
		s.Client.Post(key, "{}").WantFirst(t, status)
		record := s.Record(key)
		s.wantPage(s.settle("finance", record, "outcome", "released", "step", "release", "force", "true"), http.StatusConflict, "only an unknown record")
		s.wantUnchanged(record)
	}
}

func TestConsoleHandsBackWhatWasTyped(t *testing.T) {
	t.Parallel()
	s := startConsole(t)
	record := s.unknown("k")
	for want, fields := range map[string][]string{
		"Give a reason":          {"reason", " \r\n"},
		"Choose what happened":   {"outcome", ""},
		"the limit is 2000":      {"reason", strings.Repeat("é", 1001)},
		"status from 200 to 599": {"status", ""},
		"cannot have a body":     {"status", "204"},
		"content type such as":   {"content_type", "json"},
		"not valid JSON":         {"body", `{"entry":7},`},
	} {
		s.wantPage(s.settle("finance", record, append([]string{"status", "201", "body", `{"entry":7}`}, fields...)...), http.StatusBadRequest, want, `{"entry":7}`, "<form")
	}
	s.wantPage(s.settle("finance", record, "body", strings.Repeat("x", 1<<20)), http.StatusRequestEntityTooLarge, "1 MiB")
	s.wantUnchanged(record)

	stale := func(want string) {
		t.Helper()
		s.wantPage(s.settle("finance", record, "reason", "A long story", "status", "201", "body", `{"entry":7}`), http.StatusConflict, want, "A long story", `{"entry":7}`)
	}
	s.wantPage(s.settle("finance", record, "outcome", "released", "step", "release"), http.StatusSeeOther)
	stale("has been released")
	again := s.unknown("k")
	stale("changed while your page was open")
	s.wantUnchanged(again)
	s.wantPage(s.settle("finance", again, "outcome", "rejected"), http.StatusSeeOther)
	stale("it is now rejected")
}

func TestConsoleTakesOneOfManyDecisions(t *testing.T) {
	t.Parallel()
	s := startConsole(t)
	record := s.unknown("k")
	statuses := make([]int, 8)
	var all sync.WaitGroup
	for i := range statuses {
		all.Go(func() {
			statuses[i] = s.settle("finance", record, "outcome", []string{"rejected", "released"}[i%2], "step", "release").Status
		})
	}
	if all.Wait(); strings.Count(fmt.Sprint(statuses), "303") != 1 || strings.Count(fmt.Sprint(statuses), "409") != 7 {
		t.Errorf("want one decision saved and the rest stale, got %v", statuses)
	}
}
