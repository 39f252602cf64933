package integration

import (
	"net/http"
	"strings"
	"testing"

	"github.com/caddyidempotency/caddy-idempotency/integration/harness"
	"github.com/caddyidempotency/caddy-idempotency/internal/pgtest"
)

func (d desk) damage(t *testing.T, key string) {
	if harness.OnPostgres() {
		pgtest.Exec(t, d.DSN, "update idempotency_records set record = '{}' where key = '"+key+"'")
		return
	}
	d.Stop()
	flipBitAfter(t, d.StorePath, []byte("receipt-for-"+key))
	d.Restart()
}

func TestArchiveSkipsDamageOnlyWhenAsked(t *testing.T) {
	t.Parallel()
	// With the larger body, the answer has begun before the damage is reported.
	for name, body := range map[string]string{"early": "sound", "late": strings.Repeat("sound", 100_000)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			old, d := openDesk(t, ""), openDesk(t, "")
			broken := old.spend(t, "broken", 201)
			old.backend.Answer(harness.Respond(201, body))
			first := old.Client.Post("sound", "").WantFirst(t, 201)
			old.damage(t, "broken")

			old.cli("export").fails(t, "is damaged", broken.ID, "--skip-damaged")
			wantAdminReply(t, old.Admin(http.MethodGet, "/idempotency/export?skip_damaged=maybe", ""), 400, "skip_damaged")
			run := old.cli("export", "--skip-damaged")
			export := run.succeeds(t, `"damaged":1`, broken.ID)
			wantAllWords(t, run.notes, "1 records, 0 responses", broken.ID, "keys are free")
			if harness.OnPostgres() {
				wantAllWords(t, run.notes, "key broken")
			} else {
				old.Stop()
				old.cli("export", "--path", old.StorePath).fails(t, "--skip-damaged")
				old.cli("export", "--path", old.StorePath, "--skip-damaged").succeeds(t, `"damaged":1`, broken.ID)
			}
			d.pipeTo(export, "import").succeeds(t, "Imported 1 records")
			d.Client.Post("sound", "").WantReplayOf(t, first)
		})
	}
}

func TestArchiveKeepsARecordWhoseLargeResponseIsDamaged(t *testing.T) {
	t.Parallel()
	harness.BadgerOnly(t)
	old, d := openDesk(t, ""), openDesk(t, "")
	old.backend.Answer(harness.Respond(201, "receipt-for-large"+strings.Repeat(".", 80_000)))
	old.spend(t, "large", 201)
	old.damage(t, "large")
	old.cli("export").fails(t, "--skip-damaged")
	run := old.cli("export", "--skip-damaged")
	d.restore(t, run.succeeds(t))
	wantAllWords(t, run.notes, "0 records, 1 responses", "key large")
	d.Client.Post("large", "201").WantProblem(t, 422, "RESULT_UNAVAILABLE")
}
