package harness

import (
	"cmp"
	"fmt"
	"os"
	"testing"

	"github.com/caddyidempotency/caddy-idempotency/internal/pgtest"
)

// Config is a proxy's Caddyfile, in parts.
type Config struct {
	// Site is the body of the site that serves [Proxy.URL], over HTTP/1.1 and h2c.
	Site string
	// Global and App are more lines for the global options and for their idempotency block.
	Global, App string
	// Store is a whole store setting. By default, the proxy has a new store.
	Store string
	// Rest is more top-level blocks, such as named routes or other sites.
	Rest string
	// Whole replaces all of the above. It is given the proxy's addresses and
	// store as {$PROXY_ADDR}, {$ADMIN_ADDR} and {$STORE_PATH}.
	Whole string

	Env []string
	// Binary replaces the one from [Binary].
	Binary string
}

// Before returns the usual config: the directive with these extra settings,
// scoped by Authorization, before a plain reverse_proxy.
func Before(backend *Ledger, settings string) Config {
	return Config{Site: Directive(settings) + "reverse_proxy " + backend.Addr}
}

// Directive returns the directive with these extra settings, scoped by Authorization.
func Directive(settings string) string {
	return "idempotency {\ncredential {header.Authorization}\n" + settings + "\n}\n"
}

// OnPostgres reports whether proxies use PostgreSQL by default.
func OnPostgres() bool { return os.Getenv("TEST_STORE") == "postgres" }

// BadgerOnly skips a test that is about Badger's files.
func BadgerOnly(t testing.TB) {
	t.Helper()
	if OnPostgres() {
		t.Skip("only for the Badger store")
	}
}

// BadgerStore returns a store setting, with extra lines.
func BadgerStore(path, settings string) string {
	return fmt.Sprintf("store badger {\npath %q\n%s\n}", path, settings)
}

// PostgresStore returns a store setting.
func PostgresStore(dsn string) string { return fmt.Sprintf("store postgres {\ndsn %q\n}", dsn) }

func (p *Proxy) defaultStore() string {
	if !OnPostgres() {
		// A test machine may have less room than the default guard wants.
		return BadgerStore(p.StorePath, "min_free 16MiB")
	}
	if p.DSN == "" {
		p.DSN = pgtest.Shared(p.t).NewDatabase(p.t)
	}
	return PostgresStore(p.DSN)
}

func (p *Proxy) caddyfile(c *Config) string {
	if c.Whole != "" {
		return c.Whole
	}
	store := c.Store
	if store == "" {
		store = p.defaultStore()
	}
	return fmt.Sprintf(`{
admin %s
persist_config off
auto_https off
servers {
protocols h1 h2 h2c
}
idempotency {
%s
%s
}
%s
}
%s {
bind 127.0.0.1
%s
}
%s
`, p.AdminAddr, store, c.App, c.Global, p.URL, c.Site, c.Rest)
}

func (p *Proxy) binary() string { return cmp.Or(p.config.Binary, Binary(p.t)) }
