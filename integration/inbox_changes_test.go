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

func TestAnInboxDeliversWhatItAcknowledgedInANamespaceThatOthersKeep(t *testing.T) {
	r := startReceiver(t, http.StatusBadGateway)
	p := harness.Start(t, r.routes("/pay", "namespace api", "/hooks", "namespace api"))
	postTo(p, "/hooks", "e")
	r.answerWith(nil)

	moved := func(name string) string { return after("namespace "+name, "namespace api") + r.inboxBlock("") }
	wantNoReload(t, p, r.routes("/pay", "namespace api", "/hooks", moved("hooks"), "/more", moved("more")), "one route at a time")
	mustReload(t, p, r.routes("/pay", "namespace api", "/hooks", moved("hooks")))
	if retry := postTo(p, "/hooks", "e"); retry.Status != http.StatusOK {
		t.Fatalf("got %v", retry)
	}
	settleAs(t, p, "e", "released")
	p.AwaitState("e", "confirmed")
	r.WantTotal(t, 2)
}

func TestAnInboxIsNotSplitWhileItsEventsWait(t *testing.T) {
	r := startReceiver(t, http.StatusBadGateway)
	hooks := "namespace hooks" + r.inboxBlock("")
	p := harness.Start(t, r.routes("/*", hooks))
	postTo(p, "/b", "e")
	p.AwaitState("e", "unknown")

	split := r.routes("/a", hooks, "/b", after("namespace b", "namespace hooks")+r.inboxBlock("rewrite * /other"))
	wantNoReload(t, p, split, "still has unknown events")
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
	from := desk{Proxy: harness.Start(t, r.inbox("", ""))}
	from.Client.Post("e", "1")
	from.AwaitState("e", "unknown")
	export := strings.TrimSuffix(from.backup(t), "\n")
	r.answerWith(nil)

	into := desk{Proxy: harness.Start(t, r.inbox("", ""))}
	into.pipeTo(export[:strings.LastIndex(export, "\n")+1], "import", "-").fails(t, "deliveries and look-ups wait")
	into.cli("show", into.Record("e").ID).succeeds(t, "its import has not ended")
	settleAs(t, into.Proxy, "e", "released")
	into.AwaitState("e", "confirmed")
}
