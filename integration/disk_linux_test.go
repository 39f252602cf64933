package integration

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/caddyidempotency/caddy-idempotency/integration/harness"
)

// smallDisk is a real filesystem of its own.
type smallDisk struct {
	t   *testing.T
	dir string
}

func mountSmallDisk(t *testing.T, mebibytes int) smallDisk {
	t.Parallel()
	harness.BadgerOnly(t)
	dir := t.TempDir()
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprintf("size=%dm", mebibytes)); err != nil {
		harness.Unavailable(t, "cannot mount a small filesystem, which takes root: "+err.Error())
	}
	t.Cleanup(func() { _ = syscall.Unmount(dir, syscall.MNT_DETACH) })
	return smallDisk{t, dir}
}

func (d smallDisk) config(ledger *harness.Ledger, minFree string) harness.Config {
	config := harness.Before(ledger, "")
	config.Store = harness.BadgerStore(filepath.Join(d.dir, "store"), "min_free "+minFree)
	return config
}

// leave fills the disk with another file, up to so many free mebibytes.
func (d smallDisk) leave(mebibytes int64) { d.fillWith("ballast", mebibytes) }

func (d smallDisk) fillWith(name string, mebibytes int64) {
	path := filepath.Join(d.dir, name)
	_ = os.Remove(path)
	var disk syscall.Statfs_t
	if err := syscall.Statfs(d.dir, &disk); err != nil {
		d.t.Fatal(err)
	}
	if size := int64(disk.Bavail)*disk.Bsize - mebibytes<<20; size > 0 {
		if err := os.WriteFile(path, make([]byte, size), 0o600); err != nil {
			d.t.Fatal(err)
		}
	}
}

func TestAFullDiskRefusesNewKeysAndRecovers(t *testing.T) {
	disk, ledger := mountSmallDisk(t, 64), harness.StartLedger(t, nil)
	p := harness.Start(t, disk.config(ledger, "8MiB"))
	first := p.Client.Post("before", "1").WantFirst(t, http.StatusCreated)

	for _, free := range []int64{4, 0} {
		disk.leave(free)
		harness.Eventually(t, "new keys are refused", func() bool {
			return p.Client.Post(fmt.Sprint("probe-", ledger.Total()), "1").Status == http.StatusServiceUnavailable
		})
		p.Client.Post("new", "1").WantProblem(t, http.StatusServiceUnavailable, "STORE_UNAVAILABLE")
		p.Client.Post("before", "1").WantReplayOf(t, first)
		p.AwaitState("before", "confirmed")
	}
	if !strings.Contains(p.Log(), "free some space") || ledger.Executions("new") != 0 {
		t.Fatalf("the refused key ran %d times, or the log does not say what to do", ledger.Executions("new"))
	}

	// Badger would die of SIGBUS in either of these.
	p.Stop()
	if err := p.Run(disk.config(ledger, "8MiB")); err == nil || !strings.Contains(err.Error(), "free some space") || strings.Contains(p.Log(), "SIGBUS") {
		t.Fatalf("a start on a full disk gave %v", err)
	}
	disk.leave(4)
	p.Restart()
	p.Client.Post("before", "1").WantReplayOf(t, first)
	disk.leave(64)
	harness.Eventually(t, "new keys are taken again", func() bool { return p.Client.Post("new", "1").Status == http.StatusCreated })
}

func TestWhatAKillLeftOfACompactionDoesNotBlockTheStart(t *testing.T) {
	disk, ledger := mountSmallDisk(t, 64), harness.StartLedger(t, nil)
	config := disk.config(ledger, "8MiB")
	p := harness.Start(t, config)
	first := p.Client.Post("before", "1").WantFirst(t, http.StatusCreated)

	for _, left := range []string{"store/000099.sst", "store/compact-building/000001.sst"} {
		p.Kill()
		if err := os.MkdirAll(filepath.Dir(filepath.Join(disk.dir, left)), 0o700); err != nil {
			t.Fatal(err)
		}
		disk.fillWith(left, 0)
		p.MustRun(config)
		p.Client.Post("before", "1").WantReplayOf(t, first)
		p.Client.Post(left, "1").WantFirst(t, http.StatusCreated)
	}
}

func TestAResultThatMeetsAFullDiskIsGivenAndWrittenLater(t *testing.T) {
	disk := mountSmallDisk(t, 64)
	answer, release := harness.Hold(t, harness.Respond(http.StatusCreated, `{"entry":1}`))
	ledger := harness.StartLedger(t, answer)
	p := harness.Start(t, disk.config(ledger, "8MiB"))
	replies := make(chan harness.Reply, 1)
	go func() { replies <- p.Client.Post("k", "1") }()
	harness.Eventually(t, "the request arrives", func() bool { return ledger.Total() == 1 })

	disk.leave(0)
	release()
	first := (<-replies).WantFirst(t, http.StatusCreated)
	if first.State() != "pending" {
		t.Errorf("a result that is not on disk is called %s", first.State())
	}
	p.Client.Post("k", "1").WantProblem(t, http.StatusConflict, "IN_PROGRESS")
	disk.leave(64)
	p.AwaitState("k", "confirmed")
	p.Client.Post("k", "1").WantReplayOf(t, first)
	ledger.WantTotal(t, 1)
}

func TestStrangersCannotFillTheDiskForKnownCallers(t *testing.T) {
	disk, ledger := mountSmallDisk(t, 96), harness.StartLedger(t, nil)
	p := harness.Start(t, disk.config(ledger, "16MiB"))
	p.Client.Post("known-1", "1").WantFirst(t, http.StatusCreated)
	p.Restart()

	ledger.Answer(harness.Respond(http.StatusNotFound, strings.Repeat("x", 256<<10)))
	for stranger, refused := 0, 0; refused < 50; stranger++ {
		switch reply := p.Client.Post("k", "1", "Authorization", fmt.Sprint("Bearer invented-", stranger)); {
		case reply.Code() == "IDEMPOTENCY_STORE_UNAVAILABLE":
			refused++
		case reply.Status != http.StatusNotFound || stranger > 2000:
			t.Fatalf("stranger %d got %v", stranger, reply)
		}
	}
	ledger.Answer(nil)
	if reply := p.Client.Post("known-2", "1").WantFirst(t, http.StatusCreated); reply.State() != "confirmed" {
		t.Errorf("got %v", reply)
	}
}

func TestUploadsCannotFillTheStoresDisk(t *testing.T) {
	disk, ledger := mountSmallDisk(t, 96), harness.StartLedger(t, nil)
	config := disk.config(ledger, "16MiB")
	config.Site, config.Env = harness.Before(ledger, "max_request_body 1GiB").Site, []string{"TMPDIR=" + disk.dir}
	p := harness.Start(t, config)
	upload := p.Client.Request(http.MethodPost, "/pay", "k", strings.Repeat("x", 70<<20), "Authorization", "Bearer invented")
	if reply := p.Client.Do(upload); reply.Err == nil {
		reply.WantProblem(t, http.StatusServiceUnavailable, "STORE_UNAVAILABLE")
	}
	if !strings.Contains(p.Log(), "cannot buffer a request body") {
		t.Error("the upload was not stopped on its way to the disk")
	}
	ledger.WantTotal(t, 0)
}

func TestRealTrafficStopsWhileThereIsStillRoomToCompact(t *testing.T) {
	disk := mountSmallDisk(t, 256)
	ledger := harness.StartLedger(t, harness.Respond(http.StatusCreated, strings.Repeat("x", 62<<10)))
	p := harness.Start(t, disk.config(ledger, "8MiB"))
	first := p.Client.Post("first", "1").WantFirst(t, http.StatusCreated)
	for key := 0; ; key++ {
		reply := p.Client.Post(fmt.Sprint(key), "1")
		if reply.Status != http.StatusCreated {
			reply.WantProblem(t, http.StatusServiceUnavailable, "STORE_UNAVAILABLE")
			break
		}
	}
	if stored := ledger.Total() / 16; stored > 160 {
		t.Errorf("%d MiB are stored, and compacting them would overflow the disk", stored)
	}
	p.Restart()
	p.Client.Post("first", "1").WantReplayOf(t, first)
}

func TestAKnownCallersUploadGoesOnWhileTheDiskIsLow(t *testing.T) {
	for name, settings := range map[string][2]string{
		"in the body": {"credential {body.json.user}", "credential {body.json.user}"},
		"previous":    {byAPIKey, after(byUser, byAPIKey)},
	} {
		t.Run(name, func(t *testing.T) {
			disk, ledger := mountSmallDisk(t, 128), harness.StartLedger(t, nil)
			config := func(settings string) harness.Config {
				config := identifiedBy(ledger, settings+"\nmax_request_body 40MiB")
				config.Store = disk.config(ledger, "16MiB").Store
				return config
			}
			p := harness.Start(t, config(settings[0]))
			pay := func(key, user string, size int) harness.Reply {
				body := fmt.Sprintf(`{"user":%q,"scan":%q}`, user, strings.Repeat("x", size))
				return p.Client.Post(key, body, "Content-Type", "application/json", "X-Api-Key", "secret-"+user, "X-User", user)
			}
			first := pay("large", "ann", 33<<20).WantFirst(t, http.StatusCreated)
			mustReload(t, p, config(settings[1]))
			disk.leave(50)
			harness.Eventually(t, "strangers are refused", func() bool {
				return pay("small", fmt.Sprint("stranger-", ledger.Total()), 0).Status == http.StatusServiceUnavailable
			})
			pay("large", "ann", 33<<20).WantReplayOf(t, first)
		})
	}
}

func TestCompactLeavesRoomInTheBackup(t *testing.T) {
	disk, ledger := mountSmallDisk(t, 128), harness.StartLedger(t, harness.Respond(201, `"`+strings.Repeat("x", 1<<20)+`"`))
	config := func(keys string) harness.Config {
		config := harness.Before(ledger, "")
		config.App = fmt.Sprintf("backup %q\nencryption_key %s", filepath.Join(disk.dir, "backup"), keys)
		return config
	}
	d := desk{harness.Start(t, config(olderSealKey)), ledger}
	for i := range 12 {
		d.Client.Post(fmt.Sprint(i), "1").WantFirst(t, http.StatusCreated)
	}
	mustReload(t, d.Proxy, config(newerSealKey+" "+olderSealKey))
	disk.leave(8)
	d.cli("compact").fails(t, "under the backup's", "grow the volume")
	d.Client.Post("after", "1").WantFirst(t, http.StatusCreated)
	disk.leave(100)
	d.cli("compact").succeeds(t)
}
