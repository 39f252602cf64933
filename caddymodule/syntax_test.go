package caddymodule

import (
	"strings"
	"testing"
)

func TestAnUnknownSettingIsQuotedOnlyIfItLooksLikeAName(t *testing.T) {
	for lines, want := range map[string]string{
		"store postgres {\ndsn=postgres://u:hunter2@db/x\n}":        "not shown",
		"store postgres {\npostgres://u:hunter2@db/x\n}":            "not shown",
		"encryption_key a\nhunter2" + strings.Repeat("A", 36) + "=": "not shown",
		"hunter2" + strings.Repeat("A", 26):                         "not shown",
		"encryption-kye a":                                          `"encryption-kye"`,
	} {
		_, err := adapt("{\nidempotency {\n" + lines + "\n}\n}\n")
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %s and no secret", lines, err, want)
		}
	}
}
