package files

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/dgraph-io/badger/v4"
)

func TestAnOpenFinishesAReplacementFromAnyStep(t *testing.T) {
	for steps := range 6 {
		dir := t.TempDir()
		at := func(names ...string) string { return filepath.Join(dir, filepath.Join(names...)) }
		for i := range 3 {
			fill(t, dir, i*10, i*10+10)
		}
		fill(t, ReplacementDir(dir), 0, 3)
		fill(t, ReplacementDir(dir), 3, 7)
		for _, step := range []func() error{
			func() error { return Replace(dir) },
			func() error { return os.Remove(at("000001.sst")) },
			func() error {
				return errors.Join(os.Mkdir(at(oldDir), 0o700), moveFiles(dir, at(oldDir), ".sst", ".vlog"), os.Rename(at(completeDir), at(movingDir)))
			},
			func() error { return os.Rename(at(movingDir, "000002.sst"), at("000002.sst")) },
			func() error { return os.Rename(at(movingDir, badger.ManifestFilename), at(badger.ManifestFilename)) },
		}[:steps] {
			must(t, step())
		}
		must(t, RemoveUnlistedTables(badger.DefaultOptions(dir)))
		want := 7
		if steps == 0 {
			want = 30
		}
		if !Exists(dir) || countKeys(mustOpen(t, dir, nil)) != want || isBeingReplaced(dir) {
			t.Errorf("after %d steps, the directory does not open with %d keys", steps, want)
		}
	}
}

func TestUnlistedTablesGoOnlyIfTheManifestFitsTheDirectory(t *testing.T) {
	for _, missing := range []string{"", "000001.sst", badger.ManifestFilename} {
		dir := t.TempDir()
		fill(t, dir, 0, 10)
		unlisted := filepath.Join(dir, "000099.sst")
		must(t, os.WriteFile(unlisted, []byte("half a table"), 0o600))
		if missing != "" {
			must(t, os.Remove(filepath.Join(dir, missing)))
		}
		must(t, RemoveUnlistedTables(badger.DefaultOptions(dir)))
		if kept := exists(unlisted); kept != (missing != "") || missing == "" && countKeys(mustOpen(t, dir, nil)) != 10 {
			t.Errorf("without %q, the unlisted table was kept: %v", missing, kept)
		}
	}
}
