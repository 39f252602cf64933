package caddymodule

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

const defaultNamespace = "default"

func parseDirective(helper httpcaddyfile.Helper) (caddyhttp.MiddlewareHandler, error) {
	h := new(Handler)
	if err := h.UnmarshalCaddyfile(helper.Dispenser); err != nil {
		return nil, err
	}
	if len(h.Credential) == 0 {
		return nil, helper.WrapErr(errNoCredential)
	}
	if h.Namespace == "" {
		if defaultIsTaken(helper) {
			return nil, helper.Err("two idempotency directives have no namespace, so their backends would share keys: " +
				"give each a `namespace <name>`; `namespace default` keeps the keys that are stored already")
		}
		h.Namespace = defaultNamespace
	}
	return h, nil
}

// defaultIsTaken reports whether another directive went without a namespace,
// and notes that this one does.
func defaultIsTaken(helper httpcaddyfile.Helper) bool {
	const taken = "idempotency.default_namespace"
	if helper.State[taken] != nil {
		return true
	}
	helper.State[taken] = true
	// Named routes are adapted first, with a state of their own.
	named, _ := helper.Option("named_routes").(map[string]*caddyhttp.Route)
	for _, route := range named {
		for _, raw := range route.HandlersRaw {
			if bytes.Contains(raw, []byte(`"namespace":"`+defaultNamespace+`"`)) {
				return true
			}
		}
	}
	return false
}

// UnmarshalCaddyfile reads the idempotency directive. docs/configuration.md has its syntax.
func (h *Handler) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	d.Next()
	if d.NextArg() {
		return d.Errf("%q is not a matcher: write `idempotency [<matcher>] { … }`, with the settings in the block", d.Val())
	}
	return parseBlock(d, "idempotency", map[string]setting{
		"credential":        list("<placeholder or text>...", &h.Credential),
		"namespace":         text("<name>", &h.Namespace),
		"key_header":        text("<name>", &h.KeyHeader),
		"key":               list("<placeholder>...", &h.Key),
		"methods":           list("<method>...", &h.Methods),
		"missing_key":       text("reject|pass", &h.MissingKey),
		"observe":           flag(&h.Observe),
		"timeout":           duration(&h.Timeout, false),
		"wait":              duration(&h.Wait, true),
		"keep_response":     duration(&h.KeepResponse, false),
		"keep_key":          duration(&h.KeepKey, false),
		"max_request_body":  size(&h.MaxRequestBody),
		"max_response_body": size(&h.MaxResponseBody),
		"outcome":           outcomeRules(&h.Outcomes),
		"label":             pairs("<name> <placeholder>", &h.Labels),
		"on_unknown":        {usage: "hold|resend [<max age>]", least: 1, most: 2, parse: h.parseOnUnknown},
		"reconcile":         {usage: "<url> { … }", least: 1, most: 1, parse: h.parseReconcile},
		"fingerprint":       {usage: "bytes|canonical { … }", least: 0, most: 1, parse: h.parseFingerprint},
		"verify":            {usage: "<scheme> <secret>...", least: 2, most: many, parse: h.parseVerify},
		"echo":              repeated(list("<field>...", &h.Echo)),
		"reply":             {usage: "<CODE>|* <status> <content type> <body>", least: 4, most: 4, repeats: true, parse: h.parseReply},
	})
}

func (h *Handler) parseOnUnknown(_ *caddyfile.Dispenser, args []string) error {
	h.OnUnknown = args[0]
	if len(args) == 1 {
		return nil
	}
	return parseDuration(args[1], &h.ResendMaxAge, false)
}

func (h *Handler) parseReconcile(d *caddyfile.Dispenser, args []string) error {
	r := &Reconcile{URL: args[0]}
	h.Reconcile = r
	return parseBlock(d, "reconcile", map[string]setting{
		"header":        pairs("<name> <value>", &r.Headers),
		"after":         duration(&r.After, false),
		"release_after": duration(&r.ReleaseAfter, false),
		"outcome":       outcomeRules(&r.Outcomes),
		"respond":       {usage: "lookup` or `respond <status> <content type> <body>", least: 1, most: 3, parse: r.parseRespond},
	})
}

func (r *Reconcile) parseRespond(_ *caddyfile.Dispenser, args []string) error {
	if r.RespondWithLookup = len(args) == 1 && args[0] == "lookup"; r.RespondWithLookup {
		return nil
	}
	if len(args) != 3 {
		return badValue(args[0], "is not enough: write `respond lookup` or `respond <status> <content type> <body>`")
	}
	reply, err := parseReplyArgs(args)
	r.Respond = &reply
	return err
}

func (h *Handler) parseFingerprint(d *caddyfile.Dispenser, args []string) error {
	f := &Fingerprint{Mode: strings.Join(args, "")}
	h.Fingerprint = f
	return parseBlock(d, "fingerprint", map[string]setting{
		"ignore": repeated(list("<field>...", &f.Ignore)),
		"only":   repeated(list("<field>...", &f.Only)),
		"also":   repeated(list("<placeholder>...", &f.Also)),
	})
}

func (h *Handler) parseVerify(d *caddyfile.Dispenser, args []string) error {
	v := &Verify{Scheme: args[0], Secrets: args[1:]}
	h.Verify = v
	return parseBlock(d, "verify", map[string]setting{
		"header":   text("<name>", &v.Header),
		"encoding": text("hex|base64", &v.Encoding),
		"prefix":   text("<text>", &v.Prefix),
		"message":  text("<template>", &v.Message),
	})
}

func (h *Handler) parseReply(_ *caddyfile.Dispenser, args []string) error {
	reply, err := parseReplyArgs(args[1:])
	if err != nil {
		return err
	}
	return put(&h.Replies, strings.ToUpper(args[0]), reply)
}

func parseReplyArgs(args []string) (Reply, error) {
	status, err := strconv.Atoi(args[0])
	if err != nil {
		return Reply{}, badValue(args[0], "is not a status: write a code such as 200")
	}
	return Reply{Status: status, ContentType: args[1], Body: args[2]}, nil
}

func outcomeRules(into *[]OutcomeRule) setting {
	parse := func(d *caddyfile.Dispenser, args []string) error {
		rule := OutcomeRule{Outcome: args[0]}
		if err := rule.parseStatuses(d, args[1:]); err != nil {
			return err
		}
		err := parseBlock(d, "outcome", map[string]setting{
			"status": {usage: "<status>...", least: 1, most: many, parse: rule.parseStatuses},
			"header": conditions("<name> [<value>]", 2, &rule.Headers),
			"field":  conditions("<field> [<value>...]", many, &rule.Fields),
		})
		*into = append(*into, rule)
		return err
	}
	return setting{usage: "confirmed|rejected|unknown|released <status>...", least: 1, most: many, repeats: true, parse: parse}
}

func (o *OutcomeRule) parseStatuses(_ *caddyfile.Dispenser, args []string) error {
	if len(o.Status) > 0 {
		return badValue(args[0], "comes after other statuses: list them all on one line")
	}
	for _, arg := range args {
		status, err := strconv.Atoi(strings.TrimSuffix(strings.ToLower(arg), "xx"))
		if err != nil || len(arg) != 3 {
			return badValue(arg, "is not a status: write a code such as 404, or a class such as 4xx")
		}
		o.Status = append(o.Status, status)
	}
	return nil
}

func conditions(usage string, most int, into *[]Condition) setting {
	return setting{usage: usage, least: 1, most: most, repeats: true, parse: func(_ *caddyfile.Dispenser, args []string) error {
		*into = append(*into, Condition{Name: args[0], Values: args[1:]})
		return nil
	}}
}

var _ caddyfile.Unmarshaler = (*Handler)(nil)
