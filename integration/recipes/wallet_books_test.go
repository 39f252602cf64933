package recipes

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/caddyidempotency/caddy-idempotency/integration/harness"
)

const (
	movementCount = 10_000
	proxyKills    = 4
)

// order is a movement that the provider wants, and the verdict for each copy that it sent.
type order struct {
	movement
	player   string
	amount   int
	verdicts []walletMessage
}

func planOrders() (orders []order, mishaps map[movement]mishap) {
	random := rand.New(rand.NewPCG(1, 1))
	mishaps = map[movement]mishap{}
	for i := range movementCount {
		next := order{movement{"debit", fmt.Sprint("tx-", i)}, fmt.Sprint("player-", random.IntN(50)), 1 + random.IntN(2000), nil}
		switch roll := random.IntN(10); {
		case roll < 2 && i > 0 && orders[i-1].operation == "debit":
			next = orders[i-1] // races its debit
			next.operation = "rollback"
		case roll < 5:
			next.operation = "credit"
		}
		next.verdicts = make([]walletMessage, 1+random.IntN(5)/3)
		if random.IntN(100) == 0 {
			mishaps[next.movement] = 1 + mishap(random.IntN(int(mishapKinds)-1))
		}
		orders = append(orders, next)
	}
	return orders, mishaps
}

// provider retries each movement until it has a verdict.
type provider struct {
	site
	t        *testing.T
	lines    chan struct{}
	requests atomic.Int64
}

// obtainVerdict is called with a line taken, and frees it between tries.
func (p *provider) obtainVerdict(ctx context.Context, o *order) walletMessage {
	for {
		number := p.requests.Add(1)
		request := walletMessage{RequestID: fmt.Sprint("req-", number), Timestamp: number, TransactionID: o.transaction, PlayerID: o.player, Amount: o.amount}
		body, _ := json.Marshal(request)
		reply := callWallet(p.site, o.operation, string(body))
		<-p.lines

		var answer walletMessage
		switch err := json.Unmarshal([]byte(reply.Body), &answer); {
		case ctx.Err() != nil:
			return walletMessage{}
		case reply.Err != nil:
		case err != nil || answer.RequestID != request.RequestID:
			p.t.Errorf("%s got %v", request.RequestID, reply)
			return walletMessage{}
		case reply.Status == http.StatusOK && answer.Status != "PROCESSING":
			return answer
		}
		time.Sleep(500 * time.Millisecond)
		p.lines <- struct{}{}
	}
}

func TestWalletBalancesAreExactAfterDuplicatesTimeoutsAndKills(t *testing.T) {
	t.Parallel()
	orders, mishaps := planOrders()
	ledger := startWalletLedger(t, mishaps)
	s := startWallet(t, ledger.Ledger, "BACKEND_TIMEOUT=1s", "RECONCILE_AFTER=200ms", "RELEASE_AFTER=3s")
	p := &provider{site: s, t: t, lines: make(chan struct{}, 64)}

	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	var senders sync.WaitGroup
	defer senders.Wait()
	defer cancel()
	for i := range orders {
		if i%(movementCount/proxyKills) == movementCount/proxyKills/2 {
			s.Restart()
		}
		for duplicate := range orders[i].verdicts {
			p.lines <- struct{}{}
			senders.Go(func() { orders[i].verdicts[duplicate] = p.obtainVerdict(ctx, &orders[i]) })
		}
	}
	senders.Wait()
	harness.Eventually(t, "every record is settled", func() bool {
		counts := s.Counts()
		return counts["confirmed"]+counts["rejected"] == movementCount
	})

	books := auditOrders(t, orders, ledger)
	ledger.mu.Lock()
	defer ledger.mu.Unlock()
	if !maps.Equal(books, ledger.changes) {
		t.Errorf("the provider's books: %v\nthe ledger's: %v", books, ledger.changes)
	}
	if len(ledger.mishaps) > 0 {
		t.Errorf("these mishaps never happened: %v", ledger.mishaps)
	}
	t.Logf("%d requests; records: %v", p.requests.Load(), s.Counts())
}

// auditOrders checks each verdict against the ledger, and returns each
// player's change of balance as the provider has been told it.
func auditOrders(t *testing.T, orders []order, ledger *walletLedger) map[string]int {
	books := map[string]int{}
	for _, o := range orders {
		entries := ledger.entriesOf(o.movement)
		if len(entries) != 1 {
			t.Fatalf("%v ran %d times", o.movement, len(entries))
		}
		for _, verdict := range o.verdicts {
			applied := entries[0].Status == "OK"
			declined := !applied && verdict.Status == "DECLINED"
			if !declined && (verdict.Status != entries[0].Status || verdict.Balance != entries[0].Balance) {
				t.Fatalf("%v: the provider was told %+v, but the ledger has %+v", o.movement, verdict, entries[0])
			}
		}
		if o.verdicts[0].Status == "OK" {
			books[o.player] += o.change(o.amount)
		}
	}
	return books
}
