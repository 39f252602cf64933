package postgres

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5"
)

var errBadDSN = errors.New("the dsn is not a PostgreSQL connection string: write it as " +
	"postgres://user:password@host:5432/database?sslmode=verify-full, " +
	"with any @ : / ? # % or space in a value percent-encoded")

var parameterName = regexp.MustCompile(`^[A-Za-z_][\w.]*$`)

// CheckDSN reports whether a connection string can be read. It does not
// connect, and its error never holds the password.
func CheckDSN(dsn string) error {
	_, err := parseDSN(dsn)
	return err
}

func parseDSN(dsn string) (*pgx.ConnConfig, error) {
	if strings.TrimSpace(dsn) == "" || hasStrayAt(dsn) {
		return nil, errBadDSN
	}
	config, err := pgx.ParseConfig(dsn)
	if missing, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("the dsn names a file that cannot be read: %w", missing.Err)
	}
	if err != nil {
		return nil, errBadDSN // pgx quotes the string, and cannot always find the password in it
	}
	// In "user= password=x" the second keyword is the first one's value, which errors show.
	shown := []string{config.Host, config.User, config.Database}
	for name, value := range config.RuntimeParams {
		// A URL of another scheme reads as one keyword, which the server's refusal would quote.
		if !parameterName.MatchString(name) {
			return nil, errBadDSN
		}
		shown = append(shown, value)
	}
	if strings.Contains(strings.Join(shown, " "), "password=") {
		return nil, errBadDSN
	}
	return config, nil
}

// hasStrayAt finds a URL whose password is not escaped, so that a part of it
// would be taken for the host or the database, and be shown in errors.
func hasStrayAt(dsn string) bool {
	scheme, rest, isURL := strings.Cut(dsn, "://")
	if !isURL || strings.Contains(scheme, "=") {
		return false
	}
	last := strings.LastIndexByte(rest, '@')
	return last >= 0 && strings.ContainsAny(rest[:last], "@/?#")
}
