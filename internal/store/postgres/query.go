package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// queryPatience is how long a query off the request path may take, once the
// server has shown that it answers. The server gives up a little earlier.
const queryPatience = 10 * time.Second

const querySettingsSQL = `select ` + indexesOnly + `,
	set_config('statement_timeout', '9s', true), set_config('idle_in_transaction_session_timeout', '5s', true)`

// task is work off the request path.
type task func(*link) error

func serveTask(l *link, tasks []task) error { return tasks[0](l) }

func (s *Store) run(ctx context.Context, t task) error {
	return s.guard(func() error { return s.queries.do(ctx, t) })
}

type statement struct {
	sql       string
	arguments []any
}

// collect runs a query on the primary and returns its rows.
func collect[T any](ctx context.Context, s *Store, query statement, scan pgx.RowToFunc[T]) (values []T, err error) {
	err = s.run(ctx, func(l *link) error {
		ctx, silence := watchSilence(context.Background())
		defer silence.end()
		return l.use(ctx, func(conn *pgx.Conn) error {
			silence.allow(patience)
			if err := conn.PgConn().Exec(ctx, beginSQL+";"+querySettingsSQL).Close(); err != nil {
				return err
			}
			silence.allow(queryPatience)
			rows, err := conn.Query(ctx, query.sql, query.arguments...)
			if err != nil {
				return err
			}
			if values, err = pgx.CollectRows(rows, scan); err != nil {
				return err
			}
			return conn.PgConn().Exec(ctx, "rollback").Close()
		})
	})
	return values, err
}

// silence is a deadline that can be moved.
type silence struct {
	timer  *time.Timer
	cancel context.CancelFunc
}

// watchSilence returns a context that ends when the time allowed, at first patience, has passed.
func watchSilence(parent context.Context) (context.Context, silence) {
	ctx, cancel := context.WithCancel(parent)
	return ctx, silence{time.AfterFunc(patience, cancel), cancel}
}

func (s silence) allow(limit time.Duration) { s.timer.Reset(limit) }
func (s silence) pause()                    { s.timer.Stop() }

func (s silence) end() {
	s.pause()
	s.cancel()
}
