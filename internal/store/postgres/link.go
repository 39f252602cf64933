package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/caddyidempotency/caddy-idempotency/internal/store"
)

var (
	errUnavailable = errors.New("PostgreSQL is unavailable")
	errStandby     = errors.New("the server is a read-only standby, not the primary")
)

// link is one worker's connection, made when it is needed.
type link struct {
	db    *database
	conn  *pgx.Conn
	epoch uint64
	// dialing delivers a connection that is being made. That may outlast the
	// call that began it, as when the first hosts of a DSN are silent.
	dialing    chan dialed
	stopDialer context.CancelFunc
}

type dialed struct {
	conn *pgx.Conn
	err  error
}

// use runs work on the primary. Its error wraps errUnavailable unless the work itself was at fault.
func (l *link) use(ctx context.Context, work func(*pgx.Conn) error) error {
	if l.conn != nil && l.epoch != l.db.epoch.Load() {
		l.close()
	}
	reused := l.conn != nil
	err := l.try(ctx, work)
	// The connection may have died while it was idle.
	if reused && l.conn == nil && ctx.Err() == nil && !errors.Is(err, store.ErrUncertain) {
		err = l.try(ctx, work)
	}
	if err != nil && ctx.Err() != nil && !errors.Is(err, store.ErrUncertain) {
		// Not wrapped: it is our context that ended, and callers could take it for theirs.
		err = fmt.Errorf("no answer in time: %s", err.Error())
	}
	if err != nil && (l.conn == nil || errors.Is(err, errStalled)) {
		err = fmt.Errorf("%w: %w", errUnavailable, err)
		l.db.report(err)
	} else if err == nil {
		l.db.report(nil)
	}
	return err
}

func (l *link) try(ctx context.Context, work func(*pgx.Conn) error) error {
	if err := l.connect(ctx); err != nil {
		return err
	}
	err := work(l.conn)
	if err != nil && !l.survives(ctx, err) {
		l.close()
		l.db.epoch.CompareAndSwap(l.epoch, l.epoch+1)
	}
	return err
}

// survives rolls back after an error, and reports whether the connection is still of use.
func (l *link) survives(ctx context.Context, err error) bool {
	if l.conn.IsClosed() || errors.Is(err, store.ErrUncertain) || errors.Is(err, errUnproven) || isStandby(err) {
		return false
	}
	return l.conn.PgConn().TxStatus() == 'I' || l.conn.PgConn().Exec(ctx, "rollback").Close() == nil
}

func isStandby(err error) bool {
	// The second is a standby's answer to BEGIN READ WRITE.
	const readOnly, notSupported = "25006", "0A000"
	return errors.Is(err, errStandby) || hasCode(err, readOnly) || hasCode(err, notSupported)
}

// hasCode reports whether the server refused with an SQLSTATE that begins with the prefix.
func hasCode(err error, prefix string) bool {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && strings.HasPrefix(refusal.Code, prefix)
}

func (l *link) connect(ctx context.Context) error {
	for l.conn == nil {
		inherited := l.dialing != nil
		if !inherited {
			l.startDialer()
		}
		select {
		case result := <-l.dialing:
			l.stopDialer()
			l.conn, l.dialing, l.epoch = result.conn, nil, l.db.epoch.Load()
			if result.err != nil && !inherited { // an inherited failure may be long past
				return result.err
			}
		case <-ctx.Done():
			return fmt.Errorf("no connection: %w", ctx.Err())
		}
	}
	return nil
}

func (l *link) startDialer() {
	ctx, cancel := context.WithCancel(context.Background())
	dialing := make(chan dialed, 1)
	l.dialing, l.stopDialer = dialing, cancel
	go func() {
		conn, err := l.db.connect(ctx)
		if err == nil {
			if err = prepareIfDirect(ctx, conn); err != nil {
				hangUp(conn)
				conn = nil
			}
		}
		dialing <- dialed{conn, err}
	}()
}

// prepareIfDirect saves planning each batch anew. A pooler shows itself by
// giving out a process id that is not the server's.
func prepareIfDirect(ctx context.Context, conn *pgx.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var pid int64
	err := conn.QueryRow(ctx, "select pg_backend_pid()").Scan(&pid)
	if err != nil || pid != int64(conn.PgConn().PID()) {
		return err
	}
	for _, sql := range []string{beginGetSQL, getSQL, beginSQL, writeSettingsSQL, lockSQL, swapSQL} {
		if _, err := conn.Prepare(ctx, sql, sql); err != nil {
			return err
		}
	}
	return nil
}

func (l *link) close() {
	if l.dialing != nil {
		l.stopDialer()
		l.conn, l.dialing = (<-l.dialing).conn, nil
	}
	if l.conn != nil {
		hangUp(l.conn)
		l.conn = nil
	}
}
