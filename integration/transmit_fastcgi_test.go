package integration

import (
	"fmt"
	"net"
	"net/http"
	"net/http/fcgi"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/caddyidempotency/caddy-idempotency/integration/harness"
)

// fastCGIBackend serves a ledger over FastCGI.
type fastCGIBackend struct {
	net.Listener
	addr   string
	latest atomic.Pointer[net.Conn]
}

func serveFastCGI(t *testing.T, ledger *harness.Ledger) *fastCGIBackend {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	backend := &fastCGIBackend{Listener: listener, addr: listener.Addr().String()}
	go func() { _ = fcgi.Serve(backend, ledger) }()
	return backend
}

func (b *fastCGIBackend) Accept() (net.Conn, error) {
	conn, err := b.Listener.Accept()
	b.latest.Store(&conn)
	return conn, err
}

func (b *fastCGIBackend) die(http.ResponseWriter, *http.Request) { _ = (*b.latest.Load()).Close() }

func eachFastCGIRig(t *testing.T, directive, settings string, test func(*testing.T, rig, *fastCGIBackend)) {
	t.Parallel()
	harness.EachProtocol(t, func(t *testing.T, protocol harness.Protocol) {
		ledger := harness.NewLedger(t, nil)
		backend := serveFastCGI(t, ledger)
		site := harness.Directive(directive) + "reverse_proxy " + backend.addr + " {\ntransport fastcgi\n" + settings + "\n}"
		test(t, startRig(t, protocol, harness.Config{Site: site}, ledger), backend)
	})
}

func TestFastCGIBackendThatDiesIsUnknown(t *testing.T) {
	eachFastCGIRig(t, "", "lb_retries 3\nlb_retry_match method POST", func(t *testing.T, r rig, backend *fastCGIBackend) {
		r.ledger.Answer(backend.die)
		wantOutcomeUnknown(t, r.pay("silent"))
		r.wantHeld(t, "silent", debitBody, "broken_connection")

		for key, header := range map[string][2]string{"sized": {"Content-Length", "100"}, "json": {"Content-Type", "application/json"}} {
			r.ledger.Answer(func(w http.ResponseWriter, request *http.Request) {
				w.Header().Set(header[0], header[1])
				_, _ = w.Write([]byte(`{"entry":`))
				_ = http.NewResponseController(w).Flush()
				backend.die(w, request)
			})
			wantOutcomeUnknown(t, r.pay(key))
			r.wantHeld(t, key, debitBody, "cut_body")
		}
	})
}

func TestFastCGIRetryOnAStatusSendsOnce(t *testing.T) {
	eachFastCGIRig(t, "", "lb_retries 3\nlb_retry_match `{rp.status_code} == 500`", func(t *testing.T, r rig, _ *fastCGIBackend) {
		failOnce(r.ledger, harness.Respond(http.StatusInternalServerError, "{}"))
		wantOutcomeUnknown(t, r.pay("k"))
		r.wantHeld(t, "k", debitBody, "replaced_response")
	})
}

func TestStalledFastCGIBackendTimesOutAndItsLateResultCounts(t *testing.T) {
	eachFastCGIRig(t, "timeout 2s", "", func(t *testing.T, r rig, _ *fastCGIBackend) {
		release := r.hold(t, http.StatusCreated, `{"entry":1}`)
		reply := r.payLater("k")
		harness.Eventually(t, "the client has its whole answer", func() bool { return len(reply) == 1 })
		wantOutcomeUnknown(t, <-reply)
		r.wantHeld(t, "k", debitBody, "timeout")
		release()
		r.AwaitState("k", "confirmed")
		r.pay("k").WantReplayOf(t, harness.Reply{Status: http.StatusCreated, Body: `{"entry":1}`})
	})
}

// phpLedger writes a line for each execution, and then does as X-Do says.
const phpLedger = `<?php
$body = file_get_contents('php://input');
file_put_contents(__DIR__ . '/journal', $_SERVER['HTTP_IDEMPOTENCY_KEY'] . "\n", FILE_APPEND | LOCK_EX);
header('Content-Type: application/json');
switch ($_SERVER['HTTP_X_DO'] ?? '') {
case 'nothing':
	exit;
case 'fail':
	throw new Exception('after the commit');
case 'die-in-body':
	echo '{"entry":';
	flush();
case 'die':
	exec('kill -9 ' . getmypid());
}
http_response_code(201);
echo json_encode(['entry' => uniqid(), 'bytes' => strlen($body)]);
`

// startPHPLedger returns PHP-FPM's address, and the directory of its script and journal.
func startPHPLedger(t *testing.T) (addr, dir string) {
	program := harness.Need(t, "install php-fpm", "php-fpm", "/usr/sbin/php-fpm8.2", "/usr/sbin/php-fpm8.3", "/usr/sbin/php-fpm8.4")
	addr, dir = harness.FreeAddr(t), t.TempDir()
	config := fmt.Sprintf("[global]\nerror_log = %s/log\n[ledger]\nlisten = %s\npm = static\npm.max_children = 1\n", dir, addr)
	for name, text := range map[string]string{"fpm.conf": config, "index.php": phpLedger} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	fpm := exec.Command(program, "-n", "-d", "display_errors=0", "--nodaemonize", "--allow-to-run-as-root", "--fpm-config", filepath.Join(dir, "fpm.conf"))
	harness.DieWithTest(fpm)
	if err := fpm.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = fpm.Process.Signal(syscall.SIGTERM)
		_ = fpm.Wait()
	})
	harness.Eventually(t, "PHP-FPM listens", func() bool {
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})
	return addr, dir
}

func TestPHPLedgerExecutesEachKeyOnce(t *testing.T) {
	t.Parallel()
	harness.EachProtocol(t, func(t *testing.T, protocol harness.Protocol) {
		addr, dir := startPHPLedger(t)
		site := fmt.Sprintf("root * %s\n%sphp_fastcgi %s %s {\nlb_policy round_robin\nlb_retries 3\nlb_retry_match method POST\n}",
			dir, harness.Directive(""), harness.FreeAddr(t), addr)
		r := startRig(t, protocol, harness.Config{Site: site}, nil)

		for _, size := range []int{0, 200_000} {
			key, body := fmt.Sprint(size), strings.Repeat("x", size)
			first := r.postChunked(key, body).WantFirst(t, http.StatusCreated)
			if !strings.Contains(first.Body, `"bytes":`+key+"}") {
				t.Errorf("PHP did not get %d bytes: %v", size, first)
			}
			r.Client.Post(key, body).WantReplayOf(t, first)
		}
		empty := r.pay("nothing", "X-Do", "nothing").WantFirst(t, http.StatusOK)
		r.pay("nothing").WantReplayOf(t, empty)
		for _, fault := range []string{"fail", "die", "die-in-body"} {
			wantStateHeader(t, r.pay(fault, "X-Do", fault), "unknown")
			wantOutcomeUnknown(t, r.pay(fault))
		}

		journal, err := os.ReadFile(filepath.Join(dir, "journal"))
		if want := "0\n200000\nnothing\nfail\ndie\ndie-in-body\n"; string(journal) != want {
			t.Errorf("PHP executed %q (error: %v), want %q", journal, err, want)
		}
	})
}
