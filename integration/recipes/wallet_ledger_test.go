package recipes

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"sync"
	"testing"

	"github.com/caddyidempotency/caddy-idempotency/integration/harness"
)

const (
	ledgerToken    = "ledger-token"
	openingBalance = 20_000
)

// movement names one operation on one transaction.
type movement struct{ operation, transaction string }

// walletMessage has the members of both requests and answers.
type walletMessage struct {
	RequestID     string `json:"request_id,omitempty"`
	Timestamp     int64  `json:"timestamp,omitempty"`
	TransactionID string `json:"transaction_id,omitempty"`
	PlayerID      string `json:"player_id,omitempty"`
	Amount        int    `json:"amount,omitempty"`
	Status        string `json:"status,omitempty"`
	State         string `json:"state,omitempty"`
	Balance       int    `json:"balance"`
}

// mishap is what goes wrong with a movement's first arrival.
type mishap int

const (
	noMishap mishap = iota
	hangsBefore
	hangsAfter
	crashesAfter
	garblesAfter
	mishapKinds
)

// walletLedger applies every request that it gets, with no deduplication.
type walletLedger struct {
	*harness.Ledger
	mu      sync.Mutex
	changes map[string]int // by player
	entries map[movement][]walletMessage
	mishaps map[movement]mishap
}

func startWalletLedger(t testing.TB, mishaps map[movement]mishap) *walletLedger {
	l := &walletLedger{changes: map[string]int{}, entries: map[movement][]walletMessage{}, mishaps: mishaps}
	routes := http.NewServeMux()
	routes.HandleFunc("POST /wallet/", l.move)
	routes.HandleFunc("GET /movements/{operation}/{transaction}", l.lookUp)
	l.Ledger = harness.StartLedger(t, routes.ServeHTTP)
	return l
}

func (l *walletLedger) move(w http.ResponseWriter, r *http.Request) {
	var request walletMessage
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	answer, trouble := l.apply(movement{path.Base(r.URL.Path), request.TransactionID}, request)
	switch trouble {
	case hangsBefore, hangsAfter:
		<-r.Context().Done()
		fallthrough
	case crashesAfter:
		panic(http.ErrAbortHandler)
	case garblesAfter:
		_, _ = fmt.Fprintf(w, `{"request_id":%q,"status":"PROCESSING"}`, request.RequestID)
	default:
		_ = json.NewEncoder(w).Encode(answer)
	}
}

func (l *walletLedger) apply(m movement, entry walletMessage) (walletMessage, mishap) {
	l.mu.Lock()
	defer l.mu.Unlock()
	trouble := l.mishaps[m]
	delete(l.mishaps, m)
	if trouble == hangsBefore {
		return walletMessage{}, trouble
	}
	debits := l.entries[movement{"debit", m.transaction}]
	switch {
	case m.operation == "debit" && l.entries[movement{"rollback", m.transaction}] != nil:
		entry.Status = "ALREADY_ROLLED_BACK"
	case m.operation == "debit" && entry.Amount > openingBalance+l.changes[entry.PlayerID]:
		entry.Status = "INSUFFICIENT_FUNDS"
	case m.operation == "rollback" && (debits == nil || debits[0].Status != "OK"):
		entry.Status = "TRANSACTION_NOT_FOUND"
	default:
		entry.Status = "OK"
		l.changes[entry.PlayerID] += m.change(entry.Amount)
	}
	entry.Balance = openingBalance + l.changes[entry.PlayerID]
	l.entries[m] = append(l.entries[m], entry)
	return entry, trouble
}

func (m movement) change(amount int) int {
	if m.operation == "debit" {
		return -amount
	}
	return amount
}

func (l *walletLedger) entriesOf(m movement) []walletMessage {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.entries[m]
}

func (l *walletLedger) lookUp(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Authorization") != "Bearer "+ledgerToken {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	m := movement{r.PathValue("operation"), r.PathValue("transaction")}
	found := walletMessage{TransactionID: m.transaction, State: "refused"}
	if entries := l.entriesOf(m); entries == nil {
		found.State = "absent"
		w.WriteHeader(http.StatusNotFound)
	} else if entries[0].Status == "OK" {
		found.State, found.Balance = "applied", entries[0].Balance
	}
	_ = json.NewEncoder(w).Encode(found)
}
