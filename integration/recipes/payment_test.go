package recipes

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-retryablehttp"
	"github.com/stripe/stripe-go/v85"

	"github.com/caddyidempotency/caddy-idempotency/integration/harness"
)

const paymentAnswer = `{"id":"pi_1042","object":"payment_intent"}`

// checkToken accepts tokens of the form <client>.<serial>.
func checkToken(w http.ResponseWriter, r *http.Request) {
	client, _, valid := strings.Cut(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), ".")
	if !valid {
		w.WriteHeader(http.StatusUnauthorized)
	} else if client != "" {
		w.Header().Set("X-Client-Id", client)
	}
}

func startPayments(t testing.TB, answer http.HandlerFunc) (s site, backend, tokens *harness.Ledger) {
	backend, tokens = harness.StartLedger(t, answer), harness.StartLedger(t, checkToken)
	return startRecipe(t, "payment-api", backend, "AUTH_ADDRESS="+tokens.Addr), backend, tokens
}

func pay(s site, token, key, body string, headers ...string) harness.Reply {
	return s.post("/v1/payments", body, append(headers, "Authorization", "Bearer "+token, "Idempotency-Key", key)...)
}

func TestPaymentBelongsToTheClientNotToItsToken(t *testing.T) {
	t.Parallel()
	s, backend, _ := startPayments(t, nil)
	body := example(t, "bodies/payment.json")

	first := pay(s, "shop.1", "order-1", body).WantFirst(t, http.StatusCreated)
	pay(s, "shop.2", "order-1", body).WantReplayOf(t, first)
	pay(s, "shop.2", "order-1", edit(body, "1250", "1251")).WantProblem(t, http.StatusUnprocessableEntity, "CONFLICT")

	// A caller's own X-Client-Id counts for nothing.
	pay(s, "expired", "order-1", body, "X-Client-Id", "shop").WantFirst(t, http.StatusUnauthorized)
	pay(s, ".nameless", "order-1", body, "X-Client-Id", "shop").WantProblem(t, http.StatusUnauthorized, "CREDENTIAL_MISSING")
	backend.WantTotal(t, 1)
	pay(s, "kiosk.1", "order-1", body, "X-Client-Id", "shop").WantFirst(t, http.StatusCreated)
	backend.WantTotal(t, 2)
}

// payer makes one payment, with a timeout of a second and retries, and returns the answer.
type payer func(ctx context.Context, url string) (string, error)

func payWithStripe(ctx context.Context, url string) (string, error) {
	client := stripe.NewClient("shop.1", stripe.WithBackends(stripe.NewBackendsWithConfig(&stripe.BackendConfig{
		URL: &url, HTTPClient: &http.Client{Timeout: time.Second}, MaxNetworkRetries: stripe.Int64(20),
		EnableTelemetry: stripe.Bool(false), LeveledLogger: &stripe.LeveledLogger{Level: stripe.LevelNull},
	})))
	// The library makes up the key.
	intent, err := client.V1PaymentIntents.Create(ctx, &stripe.PaymentIntentCreateParams{Amount: stripe.Int64(1250), Currency: stripe.String("eur")})
	if err != nil {
		return "", err
	}
	return string(intent.LastResponse.RawJSON), nil
}

func payWithRetryableHTTP(ctx context.Context, url string) (string, error) {
	request, err := retryablehttp.NewRequestWithContext(ctx, http.MethodPost, url+"/v1/payments", []byte(`{"amount":1250}`))
	if err != nil {
		return "", err
	}
	request.Header.Set("Idempotency-Key", "order-1")
	client := retryablehttp.NewClient()
	client.Logger, client.HTTPClient.Timeout = nil, time.Second
	client.RetryMax, client.RetryWaitMin, client.RetryWaitMax = 30, 10*time.Millisecond, 100*time.Millisecond
	client.RequestLogHook = func(_ retryablehttp.Logger, r *http.Request, try int) {
		r.Header.Set("Authorization", fmt.Sprint("Bearer shop.", try)) // a new token each time
	}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(response.Body)
	return string(answer), err
}

func curlPayer(t *testing.T) payer {
	curl := harness.Need(t, "install the curl package", "curl")
	output := filepath.Join(t.TempDir(), "answer")
	return func(ctx context.Context, url string) (string, error) {
		err := exec.CommandContext(ctx, curl, "--disable", "--noproxy", "*", "--fail", "--output", output,
			"--max-time", "1", "--retry", "30", "--retry-delay", "1",
			"-H", "Authorization: Bearer shop.1", "-H", "Idempotency-Key: order-1", "-H", "Content-Type: application/json",
			"--data-binary", "@"+filepath.Join(harness.Root(), "examples", "bodies", "payment.json"), url+"/v1/payments").Run()
		if err != nil {
			return "", err
		}
		answer, err := os.ReadFile(output)
		return string(answer), err
	}
}

func eachPayer(t *testing.T, test func(*testing.T, payer)) {
	for name, newPayer := range map[string]func(*testing.T) payer{
		"stripe-go":        func(*testing.T) payer { return payWithStripe },
		"go-retryablehttp": func(*testing.T) payer { return payWithRetryableHTTP },
		"curl":             curlPayer,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newPayer(t))
		})
	}
}

type payment struct {
	answer string
	err    error
}

func (p payer) start(ctx context.Context, url string) <-chan payment {
	done := make(chan payment, 1)
	go func() {
		answer, err := p(ctx, url)
		done <- payment{answer, err}
	}()
	return done
}

func TestClientsThatTimeOutAndRetryPayOnce(t *testing.T) {
	t.Parallel()
	eachPayer(t, func(t *testing.T, p payer) {
		slow, finish := harness.Hold(t, harness.Respond(http.StatusOK, paymentAnswer))
		s, backend, tokens := startPayments(t, slow)

		done := p.start(t.Context(), s.URL)
		// The third try shows that the second waited, where a 409 would have ended it.
		harness.Eventually(t, "the client has timed out twice", func() bool { return tokens.Total() >= 3 })
		finish()
		if got := <-done; got.err != nil || got.answer != paymentAnswer {
			t.Fatalf("the client got %q, %v", got.answer, got.err)
		}
		backend.WantTotal(t, 1)
	})
}

func TestClientsNeitherPayAgainNorSeeSuccessAfterALostAnswer(t *testing.T) {
	t.Parallel()
	eachPayer(t, func(t *testing.T, p payer) {
		slow, crash := harness.Hold(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
		s, backend, tokens := startPayments(t, slow)
		ctx, giveUp := context.WithCancel(t.Context())
		defer giveUp()

		done := p.start(ctx, s.URL)
		harness.Eventually(t, "the client has timed out", func() bool { return backend.Total() == 1 && tokens.Total() >= 2 })
		crash()
		harness.Eventually(t, "the payment is unknown", func() bool { return s.Counts()["unknown"] == 1 })
		tries := tokens.Total()
		harness.Eventually(t, "the client stops or tries again", func() bool { return len(done) > 0 || tokens.Total() > tries })
		giveUp()
		if got := <-done; got.err == nil {
			t.Fatalf("the client took %q for a success", got.answer)
		}
		backend.WantTotal(t, 1)
	})
}

func BenchmarkPaymentAPI(b *testing.B) {
	s, _, _ := startPayments(b, nil)
	body := example(b, "bodies/payment.json")
	benchmarkRecipe(b, func(number int64) harness.Reply { return pay(s, "shop.1", fmt.Sprint("order-", number), body) })
}
