// Command bench measures the real binary against plain Caddy and against a
// peer, with wrk on loopback. It is a module of its own, so that the peer stays
// out of the plugin's dependencies.
//
//	go run -C bench .
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"slices"
	"syscall"
	"time"
)

var (
	rounds   = flag.Int("rounds", 5, "how many times each pair is measured")
	duration = flag.Duration("duration", 3*time.Second, "the length of one measurement, in whole seconds")
	only     = flag.String("cases", "", "run only the cases whose names match this regular expression")
	records  = flag.Int("records", 0, "also measure a store that holds this many records")
	dsn      = flag.String("dsn", "", "also measure the PostgreSQL store, in this empty database")
	fullDSN  = flag.String("full-dsn", "", "with -records, another empty database, which is filled")
	soak     = flag.Duration("soak", 0, "in place of the cases, watch the disk for this long under load with short retention")
	keep     = flag.String("keep", "keep_key 5s", "the retention setting for -soak")
	chart    = flag.String("chart", "", "write a chart of the ratios to this SVG file")
	binary   = flag.String("binary", "", "measure this binary, and not a new build")
	profile  = flag.String("profile", "", "write each case's CPU profile into this directory")
)

func main() {
	flag.Parse()
	var err error
	if role := flag.Arg(0); role != "" {
		err = serve(role, flag.Args()[1:])
	} else {
		err = run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() error {
	if _, err := exec.LookPath("wrk"); err != nil {
		return errors.New("wrk is not installed: apt-get install wrk")
	}
	selected, err := regexp.Compile(*only)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGPIPE)
	defer stop()
	lab, err := newLab(ctx)
	if err != nil {
		return err
	}
	defer lab.close()
	if *soak > 0 {
		return lab.runSoak(*soak)
	}

	cases := slices.DeleteFunc(lab.cases(), func(c *comparison) bool { return !selected.MatchString(c.name) })
	for round := range *rounds {
		for _, c := range cases {
			if err := c.measure(lab, round); err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
		}
		fmt.Fprintf(os.Stderr, "round %d of %d\n", round+1, *rounds)
	}
	printTable(cases)
	lab.printFootprints()
	if *chart == "" {
		return nil
	}
	return os.WriteFile(*chart, drawChart(cases), 0o644)
}
