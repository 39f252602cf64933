package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/caddyidempotency/caddy-idempotency/internal/backup"
)

// RestoreCommand returns the command that makes a store from a backup. It needs no running proxy.
func RestoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore <dir> --path <new store>",
		Short: "Makes a Badger store from a backup directory",
		Long: "Makes a new Badger store from the directory that the backup setting names. It needs no encryption key.\n" +
			"Each key has its result if that was written, and is otherwise unknown, or queued if it was never sent.",
		Example: "  caddy idempotency restore /backup/idempotency --path /var/lib/caddy/idempotency",
		Args:    takes(1, "the backup's directory"),
	}
	path := cmd.Flags().String("path", "", "the directory of the new store, which must be empty or not exist")
	skipDamaged := cmd.Flags().Bool("skip-damaged", false, "go on past damage, and name it; a key that is lost with it can run again")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *path == "" {
			return errors.New("--path is required: it names the directory of the new store")
		}
		asJSON, _ := cmd.Flags().GetBool("json")
		o := newOutput(cmd.OutOrStdout(), cmd.ErrOrStderr(), asJSON)
		// An interrupted restore removes what it has written.
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		damages := 0
		summary, err := backup.Restore(ctx, args[0], *path, func(damage error) error {
			if !*skipDamaged {
				return fmt.Errorf("the backup is damaged, so nothing was restored: %w (to restore the rest, add --skip-damaged)", damage)
			}
			if damages++; damages <= maxNamedLosses {
				o.note("damaged: " + damage.Error())
			}
			return nil
		})
		if err != nil {
			return err
		}
		if damages > 0 {
			o.note(fmt.Sprintf("The store is NOT WHOLE: the backup is damaged in %d places. "+
				"A key that was lost there is free, or has an earlier state, and its retry can run again.", damages))
		}
		if asJSON {
			summary.Undecryptable = 0 // no key was tried
			err = printJSON(o, summary, "\n")
		} else {
			o.line(fmt.Sprintf("Restored %d records to %s.", summary.Imported, *path))
			o.note("A proxy with an inbox delivers this store's queued events at once. If this is only a trial, run it with no sites.")
		}
		return cmp.Or(err, o.out.Flush())
	}
	return cmd
}
