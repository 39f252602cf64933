package integration

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/caddyidempotency/caddy-idempotency/integration/harness"
)

// scrapeOurs returns the module's series, without their common prefix.
func (d desk) scrapeOurs() (series string) {
	for line := range strings.Lines(d.Admin(http.MethodGet, "/metrics", "").Body) {
		if rest, ours := strings.CutPrefix(line, "caddy_idempotency_"); ours {
			series += "\n" + rest
		}
	}
	return series
}

func TestMetricsAndLogsFollowARecord(t *testing.T) {
	t.Parallel()
	d := openDesk(t, orderLabel)
	d.spend(t, "key-paid", 201, "X-Order", "order-7")
	d.Client.Post("key-paid", "201")
	d.Client.Post("key-paid", "other")
	held := d.spend(t, "key-held", 500)
	wantAllWords(t, d.scrapeOurs(),
		`requests_total{decision="forwarded",namespace="default"} 2`,
		`requests_total{decision="replayed",namespace="default"} 1`,
		`requests_total{decision="conflict",namespace="default"} 1`,
		`became_unknown_total{cause="status",namespace="default"} 1`,
		"\nunknown_records 1\n", "\npending_records 0\n", "\nstore_up 1\n", `store_duration_seconds_count{operation="swap"}`)
	wantNoneOfWords(t, d.scrapeOurs(), "\noldest_unknown_seconds 0\n", "key-", "order-7", held.ID)

	if err := d.Reload(harness.Before(d.backend, "")); err != nil {
		t.Fatal(err)
	}
	wantAdminReply(t, d.decide(held, "rejected", ""), 200)
	wantAllWords(t, d.scrapeOurs(),
		`requests_total{decision="forwarded",namespace="default"} 2`,
		`resolved_total{by="operator",namespace="default",outcome="rejected"} 1`,
		"\nunknown_records 0\n", "\noldest_unknown_seconds 0\n")

	about := `","id":"` + held.ID + `","namespace":"default","key":"key-held",`
	wantAllWords(t, d.Log(), "the key is held"+about+`"cause":"status"`, "record resolved"+about+`"outcome":"rejected","by":"operator"`)
}

var ourMetric = regexp.MustCompile(`caddy_idempotency_(\w+)(?:\{(\w+="\w+")\})?`)

func TestMetricsInAlertsExistFromTheStart(t *testing.T) {
	t.Parallel()
	rules, err := os.ReadFile(filepath.Join(harness.Root(), "deploy", "prometheus", "alerts.yml"))
	named := ourMetric.FindAllStringSubmatch(string(rules), -1)
	if err != nil || len(named) == 0 {
		t.Fatalf("no metrics in the rules: %v", err)
	}
	series := openDesk(t, "").scrapeOurs()
	for _, metric := range named {
		if metric[1] == "disk_free_bytes" && harness.OnPostgres() {
			continue
		}
		if !regexp.MustCompile(`(?m)^` + metric[1] + `\b.*` + metric[2]).MatchString(series) {
			t.Errorf("a new proxy does not export %s", metric[0])
		}
	}
}

func TestMetricsAlertRules(t *testing.T) {
	t.Parallel()
	promtool := harness.Need(t, "it comes with Prometheus", "promtool")
	for _, args := range [][]string{{"check", "rules", "alerts.yml"}, {"test", "rules", "alerts_test.yml"}} {
		command := exec.Command(promtool, args...)
		command.Dir = filepath.Join(harness.Root(), "deploy", "prometheus")
		if output, err := command.CombinedOutput(); err != nil {
			t.Fatalf("promtool %v: %v\n%s", args, err, output)
		}
	}
}
