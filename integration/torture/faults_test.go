package torture

import (
	"fmt"
	"os/exec"
	"slices"
	"time"

	"github.com/caddyidempotency/caddy-idempotency/integration/harness"
	"github.com/caddyidempotency/caddy-idempotency/integration/torture/checker"
	"github.com/caddyidempotency/caddy-idempotency/internal/pgtest"
)

// plan says how often each fault happens.
type plan map[checker.FaultKind]int

// faultOrder keeps a seed's schedule from depending on the order of a map.
var faultOrder = []checker.FaultKind{checker.Kill, checker.Stop, checker.Freeze, checker.Reload, checker.Crash, checker.Promote}

// inflict spreads a plan's faults at random over so many requests.
func (r *run) inflict(faults plan, requests int) {
	var schedule []checker.FaultKind
	for _, kind := range faultOrder {
		for range faults[kind] {
			schedule = append(schedule, kind)
		}
	}
	r.random.Shuffle(len(schedule), func(i, j int) { schedule[i], schedule[j] = schedule[j], schedule[i] })

	// Some lives end as soon as they begin, and some outlast many deadlines.
	gaps, total := make([]float64, len(schedule)+1), 0.0
	for i := range gaps {
		gaps[i] = r.random.ExpFloat64()
		total += gaps[i]
	}
	goal := float64(r.sent.Load())
	for i, gap := range gaps {
		goal += gap / total * float64(requests)
		r.awaitRequests(max(int64(goal)-r.sent.Load(), 0) + 1)
		if i < len(schedule) {
			r.strike(schedule[i], r.nodes[r.random.IntN(len(r.nodes))])
		}
	}
}

func (r *run) awaitRequests(more int64) {
	for goal := r.sent.Load() + more; r.sent.Load() < goal; {
		before := r.sent.Load()
		harness.Eventually(r.t, "a request reaches a proxy", func() bool {
			for _, node := range r.nodes {
				if !node.Running() {
					r.t.Fatalf("proxy %d exited by itself", node.index)
				}
			}
			return r.sent.Load() > before
		})
		time.Sleep(time.Millisecond)
	}
}

func (r *run) strike(kind checker.FaultKind, node *node) {
	fault := checker.Fault{Kind: kind, Proxy: node.index}
	fault.Start = r.now()
	switch kind {
	case checker.Kill, checker.Stop:
		r.restart(node, kind)
	case checker.Freeze:
		r.freeze(node)
	case checker.Reload:
		if err := node.Reload(r.config); err != nil {
			r.t.Fatal(err)
		}
	case checker.Crash:
		r.database.primary.Crash()
		r.database.primary.Restart(r.t)
		r.awaitExecution()
	case checker.Promote:
		// Cut off first, the standby lacks the primary's last commits, which nobody may have relied on.
		r.database.standby.Crash()
		r.awaitStoreUnavailable()
		r.database.primary.Crash()
		r.database.standby.Restart(r.t)
		r.database.standby.Promote(r.t)
		r.database.primary, r.database.standby = r.database.standby, nil
		r.awaitExecution()
	}
	fault.End = r.now()
	note(r, &r.history.Faults, fault)
}

func (r *run) restart(node *node, kind checker.FaultKind) {
	if kind == checker.Stop {
		node.Stop()
	} else {
		node.Kill()
	}
	node.up.Store(false)
	node.Restart()
	node.up.Store(true)
}

// freeze holds a proxy still past its deadlines, as a suspended machine would.
// Its results then come late, after other proxies have let their keys be decided.
func (r *run) freeze(node *node) {
	signal := func(name string) {
		if output, err := exec.Command("sh", "-c", fmt.Sprintf("kill -s %s %d", name, node.PID())).CombinedOutput(); err != nil {
			r.t.Fatalf("%v: %s", err, output)
		}
	}
	signal("STOP")
	node.up.Store(false)
	time.Sleep(2 * timeout)
	signal("CONT")
	node.up.Store(true)
}

// awaitExecution shows that the proxies find their database again by themselves.
func (r *run) awaitExecution() {
	first := r.tries.Load()
	harness.Eventually(r.t, "a new request reaches the backend", func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		arrivals := r.history.Arrivals
		return len(arrivals) > 0 && arrivals[len(arrivals)-1].Try > first
	})
}

func (r *run) awaitStoreUnavailable() {
	since := r.now()
	harness.Eventually(r.t, "a proxy gives up on a commit", func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		for _, try := range slices.Backward(r.history.Tries) {
			if try.End < since {
				break
			}
			if try.Start > since && try.Reply == checker.StoreUnavailable {
				return true
			}
		}
		return false
	})
}

// database is a primary and, until it is promoted, its synchronous standby.
type database struct {
	primary, standby *pgtest.Server
}
