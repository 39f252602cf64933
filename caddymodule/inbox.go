package caddymodule

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddyidempotency/caddy-idempotency/internal/fields"
	"github.com/caddyidempotency/caddy-idempotency/internal/gate"
)

// Inbox acknowledges a request once it is stored, and delivers it from there, once.
type Inbox struct {
	// The routes that take an event to the backend, such as one with a reverse_proxy. Required.
	Deliver caddyhttp.RouteList `json:"deliver,omitempty"`

	// What the sender is told. Default: 200 with no body.
	Ack *Reply `json:"ack,omitempty"`

	// Or let the sender wait for the backend's answer, for as long as `wait` says.
	AckBackend bool `json:"ack_backend,omitempty"`

	// A JSON array in the body, of which each element is an event: "json" for one at the top.
	Each string `json:"each,omitempty"`

	// Events in which these placeholders have equal values are delivered one at a time, in the order of their arrival.
	OrderBy []string `json:"order_by,omitempty"`

	// How many deliveries one proxy makes at a time. Default: 8.
	Concurrency int `json:"concurrency,omitempty"`
}

const maxConcurrency = 1024

func (h *Handler) inboxSetting(helper httpcaddyfile.Helper) setting {
	return setting{usage: "{ … }", parse: func(d *caddyfile.Dispenser, _ []string) error {
		inbox := new(Inbox)
		h.Inbox = inbox
		return parseBlock(d, "inbox", map[string]setting{
			"deliver":     {usage: "{ … }", parse: func(*caddyfile.Dispenser, []string) error { return inbox.parseDeliver(helper) }},
			"ack":         {usage: "<status> [<content type> <body>]` or `ack backend", least: 1, most: 3, parse: inbox.parseAck},
			"each":        text("<json field>", &inbox.Each),
			"order_by":    list("<placeholder>...", &inbox.OrderBy),
			"concurrency": {usage: "<n>", least: 1, most: 1, parse: inbox.parseConcurrency},
		})
	}}
}

func (i *Inbox) parseDeliver(helper httpcaddyfile.Helper) error {
	handler, err := httpcaddyfile.ParseSegmentAsSubroute(helper.WithDispenser(helper.NewFromNextSegment()))
	if subroute, parsed := handler.(*caddyhttp.Subroute); parsed && err == nil {
		i.Deliver = subroute.Routes
	}
	return err
}

func (i *Inbox) parseAck(_ *caddyfile.Dispenser, args []string) error {
	if i.AckBackend = len(args) == 1 && strings.EqualFold(args[0], "backend"); i.AckBackend {
		return nil
	}
	if len(args) == 2 {
		return badValue(args[1], "is not enough: write `ack <status> <content type> <body>`")
	}
	reply, err := parseReplyArgs(append(args, "", ""))
	i.Ack = &reply
	return err
}

func (i *Inbox) parseConcurrency(_ *caddyfile.Dispenser, args []string) (err error) {
	if i.Concurrency, err = strconv.Atoi(args[0]); err != nil || i.Concurrency < 1 {
		return badValue(args[0], "is not a positive number: write one such as 8")
	}
	return nil
}

func (h *Handler) compileInbox(c *gate.Config) error {
	if h.Inbox == nil {
		return nil
	}
	if err := h.Inbox.compile(c); err != nil {
		return fmt.Errorf("inbox: %w", err)
	}
	return nil
}

func (i *Inbox) compile(c *gate.Config) (err error) {
	c.Inbox = &gate.Inbox{Concurrency: cmp.Or(i.Concurrency, 8)}
	switch {
	case len(i.Deliver) == 0:
		return errors.New("deliver is required: write `deliver { reverse_proxy <backend> }`, on three lines")
	case c.Observe:
		return errors.New("it cannot go with observe, since it answers in the backend's place: keep one")
	case i.Concurrency < 0 || i.Concurrency > maxConcurrency:
		return fmt.Errorf("concurrency must be from 1 to %d", maxConcurrency)
	case c.MaxRequestBody > maxResponseLimit:
		return errors.New("requests are stored whole, so max_request_body must be 256MiB or less")
	}
	if c.Inbox.OrderBy, _, err = compileSources(i.OrderBy); err != nil {
		return fmt.Errorf("order_by: %w", err)
	}
	return cmp.Or(i.compileAck(c), i.compileEach(c))
}

func (i *Inbox) compileAck(c *gate.Config) (err error) {
	switch {
	case i.AckBackend && i.Ack != nil:
		return errors.New("ack is given both as backend and as a reply: keep one")
	case i.AckBackend && i.Each != "":
		return errors.New("ack backend cannot go with each, since a batch has no one answer: write `ack <status>`")
	case i.AckBackend && c.KeepResponse == 0:
		return errors.New("ack backend gives the sender the stored response, so it cannot go with keep_response off")
	case i.AckBackend:
		return nil
	}
	ack := cmp.Or(i.Ack, &Reply{Status: http.StatusOK})
	c.Inbox.Ack = &gate.Reply{Status: ack.Status, ContentType: ack.ContentType}
	if ack.Status/100 != 2 {
		return fmt.Errorf("ack: a sender would not take %d for an acknowledgement: write a status from 200 to 299", ack.Status)
	}
	if ack.ContentType == "" && ack.Body == "" {
		return nil
	}
	if c.Inbox.Ack.Body, err = ack.compile(); err != nil {
		return fmt.Errorf("ack: %w", err)
	}
	return nil
}

func (i *Inbox) compileEach(c *gate.Config) error {
	if i.Each == "" {
		return nil
	}
	array, err := fields.ParsePath(i.Each)
	if err != nil {
		return fmt.Errorf("each: %w", err)
	}
	readsItem := func(name string) bool {
		source, _, _ := strings.Cut(strings.TrimPrefix(name, "digest."), ".")
		return source == "item"
	}
	if !slices.ContainsFunc(namesIn(c.Key), readsItem) {
		return errors.New("with each, the key must come from the element, or all would share one: write one such as `key {item.id}`")
	}
	c.Each = &array
	return nil
}

// provision sets up the deliver routes, and returns the way to send a stored request through them.
func (i *Inbox) provision(ctx caddy.Context, server *caddyhttp.Server) (gate.Route, error) {
	if err := i.Deliver.Provision(ctx); err != nil {
		return nil, fmt.Errorf("inbox: deliver: %w", err)
	}
	routes := i.Deliver.Compile(caddyhttp.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) error {
		caddyhttp.SetVar(r.Context(), unhandledVar, true)
		return nil
	}))
	return func(r *http.Request, report *gate.Report) (*http.Request, gate.Host) {
		replacer := caddy.NewReplacer()
		addPlaceholders(replacer, report)
		// Caddy's {http.request.local} panics without an address.
		r = r.WithContext(context.WithValue(r.Context(), http.LocalAddrContextKey, &net.TCPAddr{}))
		r = caddyhttp.PrepareRequest(r, replacer, nil, server)
		return r, newHost(r, routes)
	}, nil
}

// notFoundIfUnhandled is for a request that an inbox lets pass. Where no handler takes
// it, Caddy would answer with an empty 200, which a sender takes for an acknowledgement.
func notFoundIfUnhandled(next caddyhttp.Handler) caddyhttp.Handler {
	return caddyhttp.HandlerFunc(func(w http.ResponseWriter, r *http.Request) error {
		err := next.ServeHTTP(w, r)
		if unhandled, _ := caddyhttp.GetVar(r.Context(), unhandledVar).(bool); unhandled && err == nil {
			http.Error(w, "The request was not queued: it has no key, or a method that the inbox does not take.", http.StatusNotFound)
		}
		return err
	})
}
