package integration

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/caddyidempotency/caddy-idempotency/integration/harness"
)

// routes returns a site with a directive for each path, given its settings.
func (r *receiver) routes(pathsAndSettings ...string) (config harness.Config) {
	for i := 0; i < len(pathsAndSettings); i += 2 {
		config.Site += fmt.Sprintf("idempotency %s {\ncredential sender\n%s\n}\n", pathsAndSettings[i], pathsAndSettings[i+1])
	}
	config.Site += "reverse_proxy " + r.Addr
	return config
}

func (r *receiver) inboxBlock(handlers string) string {
	return "\ninbox {\ndeliver {\n" + handlers + "\nreverse_proxy " + r.Addr + "\n}\n}"
}

func startReceiver(t *testing.T, status int) *receiver {
	t.Parallel()
	r := newReceiver(t)
	r.Start()
	r.answerWith(func(string) int { return status })
	return r
}

func TestARequestThatWasRejectedBeforeTheInboxIsNotAcknowledged(t *testing.T) {
	r := startReceiver(t, http.StatusNotFound)
	p := harness.Start(t, r.routes("/*", ""))
	first := p.Client.Post("e", "1").WantFirst(t, http.StatusNotFound)
	r.answerWith(nil)
	mustReload(t, p, r.routes("/*", r.inboxBlock("")))
	p.Client.Post("e", "1").WantReplayOf(t, first)

	settleAs(t, p, "e", "released")
	p.Client.Post("e", "1").WantFirst(t, http.StatusOK)
	p.AwaitState("e", "confirmed")
}

func TestAnInboxDoesNotAcknowledgeWhatItWouldNotDeliver(t *testing.T) {
	r := startReceiver(t, http.StatusBadGateway)
	p := harness.Start(t, r.routes("/pay", "namespace api", "/hooks", "namespace api"))
	postTo(p, "/hooks", "e")
	r.answerWith(nil)

	moved := func(name string) string {
		return after("on_unknown resend\nnamespace "+name, "namespace api") + r.inboxBlock("")
	}
	mustReload(t, p, r.routes("/pay", "namespace api", "/hooks", moved("hooks"), "/more", moved("more")))
	postTo(p, "/hooks", "e").WantProblem(t, http.StatusGatewayTimeout, "OUTCOME_UNKNOWN")
	settleAs(t, p, "e", "released")
	postTo(p, "/hooks", "e").WantFirst(t, http.StatusOK)
	p.AwaitState("e", "confirmed")
	r.WantTotal(t, 2)
}

func TestARequestThatStillRunsFromBeforeTheInboxIsNotAcknowledged(t *testing.T) {
	r := startReceiver(t, http.StatusOK)
	slow, release := harness.Hold(t, harness.Respond(http.StatusNotFound, "{}"))
	r.Answer(slow)
	p := harness.Start(t, r.routes("/*", ""))
	first := make(chan harness.Reply, 1)
	go func() { first <- p.Client.Post("e", "1") }()
	p.AwaitState("e", "pending")
	mustReload(t, p, r.routes("/*", r.inboxBlock("")))
	p.Client.Post("e", "1").WantProblem(t, http.StatusConflict, "IN_PROGRESS")
	release()
	(<-first).WantFirst(t, http.StatusNotFound)
}

func TestAnInboxIsNotSplitWhileItsEventsWait(t *testing.T) {
	r := startReceiver(t, http.StatusBadGateway)
	hooks := "namespace hooks" + r.inboxBlock("")
	p := harness.Start(t, r.routes("/*", hooks))
	postTo(p, "/b", "e")
	p.AwaitState("e", "unknown")

	split := r.routes("/a", hooks, "/b", after("namespace b", "namespace hooks")+r.inboxBlock("rewrite * /other"))
	wantNoReload(t, p, split, "still has unknown events")
	wantNoReload(t, p, r.routes("/a", "namespace hooks", "/b", after("namespace b", "namespace hooks")+r.inboxBlock("")), "still has unknown events")
	settleAs(t, p, "e", "confirmed")
	mustReload(t, p, split)

	postTo(p, "/a", "later")
	p.AwaitState("later", "unknown")
	split.App = "strangers 1MiB"
	mustReload(t, p, split)
}

func TestADeliveryCanReadTheLocalAddress(t *testing.T) {
	r := startReceiver(t, http.StatusOK)
	p := harness.Start(t, r.routes("/*", r.inboxBlock(`request_header X-Local "{http.request.local} {http.request.local.port}"`)))
	p.Client.Post("e", "1").WantFirst(t, http.StatusOK)
	p.AwaitState("e", "confirmed")
}

func TestAnOperatorCanSendAnEventOfACutImport(t *testing.T) {
	r := startReceiver(t, http.StatusBadGateway)
	from := desk{Proxy: harness.Start(t, r.inbox("", "order_by all"))}
	from.Client.Post("first", "1")
	from.AwaitState("first", "unknown")
	from.Client.Post("e", "1")
	export := strings.TrimSuffix(from.backup(t), "\n")
	r.answerWith(nil)

	into := desk{Proxy: harness.Start(t, r.inbox("", ""))}
	into.pipeTo(export[:strings.LastIndex(export, "\n")+1], "import", "-").fails(t, "deliveries and look-ups wait")
	if shown := into.cli("show", into.Record("first").ID).succeeds(t); strings.Contains(shown, "release it") {
		t.Errorf("an event that may have been paid is shown as:\n%s", shown)
	}
	into.cli("show", into.Record("e").ID).succeeds(t, "its import has not ended")
	settleAs(t, into.Proxy, "e", "released")
	into.AwaitState("e", "confirmed")
}

func TestAnImportOverARehearsedOneFails(t *testing.T) {
	r := startReceiver(t, http.StatusBadGateway)
	from, into := desk{Proxy: harness.Start(t, r.inbox("", ""))}, desk{Proxy: harness.Start(t, r.inbox("", ""))}
	from.Client.Post("e", "1")
	from.AwaitState("e", "unknown")
	rehearsed := from.backup(t)
	into.pipeTo(rehearsed, "import", "-").succeeds(t)
	into.pipeTo(rehearsed, "import", "-").succeeds(t, "skipped 1")

	settleAs(t, from.Proxy, "e", "confirmed")
	into.pipeTo(from.backup(t), "import", "-").fails(t, "an earlier copy of 1 of", "an empty one")
	from.pipeTo(rehearsed, "import", "-").succeeds(t, "skipped 1")
}
