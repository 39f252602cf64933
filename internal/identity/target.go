package identity

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// Host returns the name that a request is addressed to, without port or letter case. It is
// empty for an IP address and for localhost, which name a machine and not a service.
func Host(authority string) string {
	name := strings.ToLower(strings.TrimSuffix((&url.URL{Host: authority}).Hostname(), "."))
	if name == "localhost" {
		return ""
	}
	if strings.Contains(name, ":") || name != "" && name[len(name)-1] <= '9' {
		if _, err := netip.ParseAddr(name); err == nil {
			return ""
		}
	}
	return name
}

var accountWords = []string{"Tenant", "Account", "Merchant", "Org", "Organization", "Sudo", "Behalf-Of"}

// Accounts returns the headers that say whom a request acts for, each with its value, in a fixed order.
func Accounts(header http.Header) (accounts []string) {
	for name, lines := range header {
		if !namesAccount(name) {
			continue
		}
		value, err := HeaderValue(name, lines)
		if err != nil {
			value = strings.Join(lines, ",")
		}
		if value != "" {
			accounts = append(accounts, name+": "+value)
		}
	}
	slices.Sort(accounts)
	return accounts
}

// namesAccount takes a name in canonical case, in which X-TenantId is X-Tenantid.
func namesAccount(name string) bool {
	name = strings.TrimSuffix(strings.TrimSuffix(name, "-Id"), "id")
	for _, word := range accountWords {
		if before, found := strings.CutSuffix(name, word); found && (before == "" || before[len(before)-1] == '-') {
			return true
		}
	}
	return false
}
