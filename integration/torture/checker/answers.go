package checker

import (
	"net/http"
	"slices"
)

// checkAnswers judges each answer by itself: is it true, and is it this caller's?
func (j *judge) checkAnswers(s *story) {
	execution := s.execution()
	for _, try := range s.tries {
		switch owner, given := j.owners[try.Response]; {
		case try.Reply == OtherError:
			j.report(Unexpected, s, try.Number)
		case try.Freed && execution != nil && (execution.Start < try.Start || execution.Try == try.Number):
			j.report(FreedAfterRun, s, try.Number)
		case given && owner != s.Subject:
			j.report(Foreign, s, try.Number)
		case !s.bearsOutResponse(try) || !s.bearsOutState(try):
			j.report(Invented, s, try.Number)
		}
	}
	if !slices.ContainsFunc(s.tries, func(t *Try) bool { return t.Final && t.Reply.Informs() }) {
		j.report(Unchecked, s, 0)
	}
}

func (s *story) bearsOutResponse(try *Try) bool {
	switch try.Reply {
	case Forwarded:
		return slices.ContainsFunc(s.arrivals, func(a *Arrival) bool { return a.Try == try.Number && a.Response == try.Response })
	case Replayed:
		return slices.ContainsFunc(s.arrivals, func(a *Arrival) bool { return a.Response == try.Response }) ||
			slices.ContainsFunc(s.lookups, func(l *Lookup) bool { return l.Response == try.Response }) ||
			slices.ContainsFunc(s.actions, func(a *Action) bool { return a.Response == try.Response && a.Effect != Declined })
	default:
		return true
	}
}

func (s *story) bearsOutState(try *Try) bool {
	if try.State == Open {
		return try.Reply != Replayed && try.Reply != ResultUnavailable && try.Reply != Refused
	}
	execution := s.execution()
	if execution == nil || execution.Outcome != try.State || execution.Start > try.End {
		return false
	}
	switch try.Reply {
	case Conflict:
		return try.Body != execution.Body
	case Forwarded, Replayed:
		return try.Body == execution.Body && stateOf(try.Status) == try.State
	case Refused:
		return try.Body == execution.Body && try.State == Rejected
	default:
		return try.Body == execution.Body && try.Reply == ResultUnavailable
	}
}

// stateOf says what a status from the backend settles.
func stateOf(status uint16) State {
	switch status {
	case http.StatusOK, http.StatusCreated:
		return Confirmed
	case http.StatusPaymentRequired:
		return Rejected
	default:
		return Open
	}
}
