package cli

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/caddyidempotency/caddy-idempotency/internal/admin"
	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/telemetry"
)

func showCommand(o *options) *cobra.Command {
	return &cobra.Command{
		Use:   "show <id>",
		Short: "Shows a record with its history and response",
		Long:  "Shows a record with its history and response. To find the id of a key, use list --key.",
		Args:  takes(1, "one record's id"),
		RunE: o.run(func(s *session, cmd *cobra.Command, args []string) error {
			id, err := parseID(args[0])
			if err != nil {
				return err
			}
			shown, err := s.record(cmd.Context(), id)
			if err != nil {
				return err
			}
			if s.json {
				return printJSON(s.output, shown, "\n")
			}
			s.printFacts(&shown)
			s.printHistory(shown.History)
			s.printResponse(shown.Response)
			return nil
		}),
	}
}

func parseID(text string) (record.ID, error) {
	id, err := record.ParseID(strings.TrimSpace(text))
	if err != nil {
		err = fmt.Errorf("%w. To find the id of a key, use list --key", err)
	}
	return id, err
}

func (o output) printFacts(r *admin.Record) {
	rows := [][]string{
		{"id", r.ID.String()}, {"namespace", r.Namespace}, {"key", r.Key}, {"state", string(r.State)},
		{"cause", string(r.Cause)}, {"version", number(r.Version)}, {"request", r.Method + " " + r.Path},
		{"status", number(r.Status)}, {"resends", number(r.Resends)},
		{"created", clock(r.CreatedAt)}, {"updated", clock(r.UpdatedAt)}, {"deadline", clock(r.Deadline)},
		{"settled by", string(r.SettledBy)}, {"response expires", clock(r.ResponseExpiresAt)}, {"key expires", clock(r.KeyExpiresAt)},
		{"look-ups", number(r.Lookup.Count)}, {"last look-up", strings.TrimSpace(clock(r.Lookup.Last) + " " + r.Lookup.Result)},
		{"next look-up", clock(r.Lookup.Next)}, {"response error", r.ResponseError},
	}
	for _, name := range slices.Sorted(maps.Keys(r.Labels)) {
		rows = append(rows, []string{"label " + name, r.Labels[name]})
	}
	o.table(slices.DeleteFunc(rows, func(row []string) bool { return row[1] == "" }))
}

func (o output) printHistory(history []record.Entry) {
	rows := [][]string{{"AT", "EVENT", "BY", "ACTOR", "DETAIL"}}
	for _, entry := range history {
		rows = append(rows, []string{clock(entry.At), entry.Event, string(entry.By), entry.Actor, entry.Detail})
	}
	o.line("")
	o.table(rows)
}

func (o output) printResponse(response *admin.Response) {
	if response == nil {
		return
	}
	o.line("")
	o.line(fmt.Sprint("HTTP ", response.Status, " ", http.StatusText(response.Status)))
	o.printFields(response.Headers)
	o.line("")
	if response.Body == nil {
		o.line("The body is not text: --json has it in base64.")
	} else {
		for line := range strings.Lines(*response.Body) {
			o.line(strings.ReplaceAll(strings.TrimRight(line, "\r\n"), "\t", "    "))
		}
	}
	o.printFields(response.Trailers)
}

func (o output) printFields(fields map[string]admin.Values) {
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		for _, value := range fields[name] {
			o.line(name + ": " + value)
		}
	}
}

func statsCommand(o *options) *cobra.Command {
	return &cobra.Command{
		Use:   "stats",
		Short: "Counts the records in each state",
		Args:  cobra.NoArgs,
		RunE: o.run(func(s *session, cmd *cobra.Command, _ []string) error {
			stats, err := call[admin.Stats](cmd.Context(), s.client, http.MethodGet, "stats", nil)
			if err != nil {
				return err
			}
			if s.json {
				return printJSON(s.output, stats, "\n")
			}
			s.printStats(&stats)
			return nil
		}),
	}
}

func (o output) printStats(stats *admin.Stats) {
	var rows [][]string
	for _, state := range record.States {
		rows = append(rows, []string{string(state), fmt.Sprint(stats.Records[state])})
	}
	if stats.Records[record.Unknown] > 0 {
		rows = append(rows, []string{"oldest unknown", (time.Duration(stats.OldestUnknownSeconds) * time.Second).String()})
	}
	if free := stats.DiskFreeBytes; free != nil {
		rows = append(rows, []string{"disk free", humanize.IBytes(uint64(*free))})
	}
	if stats.Observing != nil {
		rows = append(rows, []string{"observing", strings.Join(stats.Observing, ", ")})
	}
	o.table(rows)
	if stats.DryRun != nil {
		o.printDryRun(stats.DryRun)
	}
}

func (o output) printDryRun(seen *telemetry.DryRun) {
	totals := [][]string{{"WOULD HAVE BEEN", "NAMESPACE", "COUNT"}}
	for _, total := range seen.Totals {
		totals = append(totals, []string{total.Decision, total.Namespace, fmt.Sprint(total.Count)})
	}
	clients := [][]string{{"WOULD HAVE BEEN", "NAMESPACE", "COUNT", "CLIENT", "LAST", "KEY", "USER AGENT"}}
	for _, s := range seen.Sightings {
		clients = append(clients, []string{s.Decision, s.Namespace, fmt.Sprint(s.Count), s.Client, clock(s.Last), s.Key, s.UserAgent})
	}
	for _, rows := range [][][]string{totals, clients} {
		o.line("")
		o.table(rows)
	}
}
