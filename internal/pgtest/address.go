package pgtest

import (
	"net"
	"strings"
)

// Via returns a DSN from this package with other addresses in place of its own,
// such as a [Bouncer]'s, a [Proxy]'s, or a primary's and its standby's.
func Via(dsn string, addrs ...string) string {
	login, rest, _ := strings.Cut(dsn, "@")
	_, database, _ := strings.Cut(rest, "/")
	return login + "@" + strings.Join(addrs, ",") + "/" + database
}

func freeAddr() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

func port(addr string) string { return addr[strings.LastIndexByte(addr, ':')+1:] }
