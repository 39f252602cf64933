package main

import (
	"context"
	"errors"
	"time"

	"github.com/dgraph-io/badger/v4"
	"github.com/gofiber/fiber/v3"
	"github.com/gofiber/fiber/v3/middleware/idempotency"
	"github.com/valyala/fasthttp"
)

// serveFiber is the peer: Fiber's idempotency middleware before the same
// backend, with its memory store, or with a synced Badger store in a directory.
func serveFiber(addr, backend, dir string) error {
	config := idempotency.Config{KeyHeader: "Idempotency-Key", Lifetime: 24 * time.Hour}
	if dir != "" {
		db, err := badger.Open(badger.DefaultOptions(dir).WithSyncWrites(true).WithLogger(nil))
		if err != nil {
			return err
		}
		config.Storage = fiberStore{db: db}
	}
	upstream := &fasthttp.HostClient{Addr: backend, MaxConns: 1024, MaxIdleConnDuration: time.Hour}
	app := fiber.New()
	app.Use(idempotency.New(config), func(c fiber.Ctx) error { return upstream.Do(c.Request(), c.Response()) })
	return app.Listen(addr, fiber.ListenConfig{DisableStartupMessage: true})
}

// fiberStore has the two calls that the middleware makes, a transaction each.
type fiberStore struct {
	fiber.Storage
	db *badger.DB
}

func (s fiberStore) GetWithContext(_ context.Context, key string) (value []byte, err error) {
	err = s.db.View(func(txn *badger.Txn) error {
		item, err := txn.Get([]byte(key))
		if err == nil {
			value, err = item.ValueCopy(nil)
		}
		return err
	})
	if errors.Is(err, badger.ErrKeyNotFound) {
		return nil, nil
	}
	return value, err
}

func (s fiberStore) SetWithContext(_ context.Context, key string, value []byte, lifetime time.Duration) error {
	return s.db.Update(func(txn *badger.Txn) error {
		return txn.SetEntry(badger.NewEntry([]byte(key), value).WithTTL(lifetime))
	})
}
