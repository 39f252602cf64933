// Package browser tests the console in Chromium. It is a module of its own, so
// that chromedp stays out of the plugin's dependencies.
package browser

import (
	"context"
	"encoding/base64"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	cdplog "github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/caddyidempotency/caddy-idempotency/integration/harness"
)

var (
	update = flag.Bool("update", false, "write docs/images/console.png")
	shots  = flag.String("shots", "", "write a picture of every page into this directory")
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

// tab is a browser in which a resolver is signed in.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func openTab(t *testing.T) tab {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(harness.Need(t, "install Chromium", "chromium", "chromium-browser", "google-chrome")),
		chromedp.WSURLReadTimeout(time.Minute),
		chromedp.Flag("no-sandbox", os.Getuid() == 0),
		chromedp.Flag("disable-background-networking", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	)
	ctx, stop := context.WithTimeout(context.Background(), 3*time.Minute)
	t.Cleanup(stop)
	ctx, stop = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(stop)
	ctx, stop = chromedp.NewContext(ctx)
	t.Cleanup(stop)
	b := tab{t, ctx}
	b.do(chromedp.EmulateViewport(1100, 720))
	b.check(chromedp.Listen(ctx, func(event any) {
		if added, ok := event.(*cdplog.EventEntryAdded); ok && added.Entry.Source == cdplog.EntrySourceSecurity {
			t.Errorf("the page broke its own policy: %s", added.Entry.Text)
		}
	}))
	login := "Basic " + base64.StdEncoding.EncodeToString([]byte(resolver+":"+password))
	_, err := chromedp.Call(ctx, network.SetExtraHTTPHeaders, network.SetExtraHTTPHeadersParams{Headers: network.Headers{"Authorization": login}})
	b.check(err)
	return b
}

func (b tab) check(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	b.check(chromedp.Do(b.ctx, steps...))
}

// load takes a step that leads to another page, which must have this status.
func (b tab) load(status int64, step chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	response, err := chromedp.RunResponse(b.ctx, step)
	if b.check(err); response.Status != status {
		b.t.Fatalf("want %d, got %d: %s", status, response.Status, b.eval("document.body.innerText"))
	}
}

func (b tab) eval(expression string) string {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	b.check(err)
	return value
}

func (b tab) wantText(texts ...string) {
	b.t.Helper()
	page := b.eval("document.body.innerText")
	for _, text := range texts {
		if !strings.Contains(page, text) {
			b.t.Fatalf("want %q in:\n%s", text, page)
		}
	}
}

// tabTo presses Tab until the focus is on this element, where it must be visible.
func (b tab) tabTo(selector string) {
	b.t.Helper()
	for range 40 {
		if b.do(chromedp.KeyEvent(kb.Tab)); b.eval(fmt.Sprintf("document.activeElement.matches(%q)", selector)) == "true" {
			if b.eval("getComputedStyle(document.activeElement).outlineStyle") == "none" {
				b.t.Errorf("the focus on %s cannot be seen", selector)
			}
			return
		}
	}
	b.t.Fatalf("Tab does not reach %s", selector)
}

func (b tab) save(path string, picture chromedp.Action[[]byte]) {
	b.t.Helper()
	png, err := chromedp.Run(b.ctx, picture)
	b.check(err)
	b.check(os.MkdirAll(filepath.Dir(path), 0o755))
	b.check(os.WriteFile(path, png, 0o644))
}
