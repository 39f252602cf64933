package caddymodule

import (
	"bytes"
	"encoding/json"
	goflag "flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	_ "github.com/caddyserver/caddy/v2/modules/standard"
)

var update = goflag.Bool("update", false, "rewrite the JSON in testdata/adapt")

func adapt(caddyfile string) ([]byte, error) {
	adapted, _, err := caddyconfig.GetAdapter("caddyfile").Adapt([]byte(caddyfile), nil)
	return adapted, err
}

// load does what `caddy validate` does.
func load(t *testing.T, text string) (err error) {
	t.Setenv("XDG_DATA_HOME", t.TempDir())
	t.Setenv("SET", "c2V0LXRvLXRoaXJ0eS10d28tYnl0ZXMtb2YtdGV4dCE=")
	adapted := []byte(text)
	if !json.Valid(adapted) {
		if adapted, err = adapt(text); err != nil {
			return err
		}
	}
	config := caddy.Config{Logging: &caddy.Logging{Logs: map[string]*caddy.CustomLog{"default": {BaseLog: caddy.BaseLog{Level: "PANIC"}}}}}
	if err := json.Unmarshal(adapted, &config); err != nil {
		return err
	}
	return caddy.Validate(&config)
}

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestEachSettingHasItsJSONTwin(t *testing.T) {
	paths, _ := filepath.Glob("testdata/adapt/*.caddyfile")
	if len(paths) == 0 {
		t.Fatal("no fixtures")
	}
	for _, path := range paths {
		adapted, err := adapt(read(t, path))
		var got bytes.Buffer
		if err != nil || json.Indent(&got, append(adapted, '\n'), "", "\t") != nil {
			t.Fatalf("%s: %v", path, err)
		}
		twin := strings.TrimSuffix(path, "caddyfile") + "json"
		if *update {
			if err := os.WriteFile(twin, got.Bytes(), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if got.String() != read(t, twin) {
			t.Errorf("%s gives\n%s", path, &got)
		}
		if err := load(t, read(t, twin)); err != nil {
			t.Errorf("%s: %v", twin, err)
		}
	}
}

// cases splits the matching files at lines that begin with "## ". It returns each config by that line.
func cases(t *testing.T, path string) map[string]string {
	configs := map[string]string{}
	files, _ := filepath.Glob(path)
	var sections []string
	for _, file := range files {
		sections = append(sections, strings.Split("\n"+read(t, file), "\n## ")[1:]...)
	}
	for _, section := range sections {
		title, config, _ := strings.Cut(section, "\n")
		if _, twice := configs[title]; twice {
			t.Fatalf("two cases are called %q", title)
		}
		configs[title] = strings.NewReplacer(
			"IDEMPOTENCY;", "{\ncredential caller\n}",
			"BASIC_AUTH;", "{\nuser $2a$04$hVp1c0B0mXQzQe0m5yqH5e0WJb8o9V8yX2yqk7m3oO9qZc1l8mP6S\n}",
			"FORWARD_AUTH;", "127.0.0.1:1 {\nuri /check\ncopy_headers X-Client\n}",
		).Replace(config)
	}
	if len(configs) == 0 {
		t.Fatalf("%s has no cases", path)
	}
	return configs
}

func wantRefusal(t *testing.T, title, config string) {
	t.Run(title, func(t *testing.T) {
		_, message, _ := strings.Cut(title, " => ")
		if err := load(t, config); err == nil || message == "" || !strings.Contains(err.Error(), message) {
			t.Errorf("got %v", err)
		}
	})
}

func TestABadSettingIsRefusedWithWhatToWrite(t *testing.T) {
	for title, lines := range cases(t, "testdata/bad-settings*.txt") {
		wantRefusal(t, title, ":8080 {\nidempotency {\ncredential caller\n"+lines+"\n}\n}")
	}
}

func TestAnUnsafeConfigIsRefused(t *testing.T) {
	for title, config := range cases(t, "testdata/unsafe-configs*.txt") {
		wantRefusal(t, title, config)
	}
}

func TestOrdinarySafeConfigsLoad(t *testing.T) {
	for title, config := range cases(t, "testdata/safe-configs*.txt") {
		t.Run(title, func(t *testing.T) {
			if err := load(t, config); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestWhatOnlyLooksRightInJSONIsRefused(t *testing.T) {
	for title, setting := range map[string]string{
		"a week in seconds => nanoseconds":                       `"keep_key":604800`,
		"a year in seconds => nanoseconds":                       `"keep_key":31536000`,
		"a shorthand => write {http.request.uri.path.1}":         `"key":["{path.1}"]`,
		"a shorthand with no dot => write {http.vars.client_ip}": `"labels":{"from":"{client_ip}"}`,
	} {
		handler := `{"handler":"idempotency","namespace":"default","credential":["caller"],` + setting + `}`
		wantRefusal(t, title, `{"apps":{"http":{"servers":{"s":{"listen":[":8080"],"routes":[{"handle":[`+handler+`]}]}}}}}`)
	}
}
