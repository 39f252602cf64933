// Command caddy is standard Caddy with the idempotency module built in.
package main

import (
	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	_ "github.com/caddyserver/caddy/v2/modules/standard"

	_ "github.com/caddyidempotency/caddy-idempotency"
)

func main() {
	caddycmd.Main()
}
