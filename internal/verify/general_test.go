package verify_test

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/hmac"
	"crypto/md5"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	mathrand "math/rand/v2"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/caddyidempotency/caddy-idempotency/internal/fields"
	"github.com/caddyidempotency/caddy-idempotency/internal/verify"
)

const formType = "Content-Type: application/x-www-form-urlencoded"

func hexSign(message string) string { return hex.EncodeToString(sign(message)) }

func base64Sign(message string) string { return base64.StdEncoding.EncodeToString(sign(message)) }

func general(scheme string, format verify.Format) verify.Config {
	return verify.Config{Scheme: scheme, Secrets: []string{"old", "secret"}, Format: format}
}

func named(scheme string) verify.Config { return general(scheme, verify.Format{}) }

func post(target, text string, lines ...string) verify.Request {
	r := request(lines...)
	r.URL = must(url.Parse(target))
	setBody(&r, text)
	return r
}

var (
	wallet = general("md5", verify.Format{
		Field: "form.sign", Message: "{params}&key={secret}",
		Params: &verify.Params{From: []string{"form"}, Except: []string{"type"}, SkipEmpty: true},
	})
	walletSign = fmt.Sprintf("%X", md5.Sum([]byte("a=1&b=x y&key=secret")))

	signedItems = general("hmac_sha256", verify.Format{
		Each: "json", Field: "item.sig", Message: "{item.id}|{item.memo}", Optional: []string{"|{item.memo}"},
	})
	timedJSON = general("hmac_sha256", verify.Format{
		Field: "json.sig", Message: "{params}", Timestamp: &verify.Location{Field: "json.at"},
		Params: &verify.Params{From: []string{"json"}, Pair: "{value}", Join: new("|")},
	})
	inAuthorization = general("hmac_sha256", verify.Format{
		Header: "Authorization", Prefix: "HMAC", Message: "{vars.time}{timestamp}{body}", Timestamp: &verify.Location{Header: "X-At"},
	})
	quoted = general("hmac_sha256", verify.Format{
		Header: "X-Sig", Prefix: "sig=", Message: "{timestamp}{body}", Timestamp: &verify.Location{Header: "X-Sig", Prefix: "at="},
	})
	inQuery = general("hmac_sha256", verify.Format{
		Field: "query.sig", Message: "{params}", Params: &verify.Params{From: []string{"query"}}, UnsignedBody: true,
	})
	inXML = general("hmac_sha256", verify.Format{Field: "xml.a.sig", Message: "{timestamp}", Timestamp: &verify.Location{Field: "xml.a.at"}, UnsignedBody: true})
)

const rfcTime = "2023-11-14T22:13:20Z"

type generalCase struct {
	name    string
	config  verify.Config
	request verify.Request
	cause   string
}

func generalCases() []generalCase {
	item := func(id string) string { return fmt.Sprintf(`{"id":%q,"sig":%q}`, id, hexSign("a")) }
	mercado := func(target, signed string, more ...string) verify.Request {
		return post(target, "{}", append(more, "X-Signature: ts=1700000000000,v1="+hexSign(signed+"ts:1700000000000;"))...)
	}
	hexKey := general("hmac_sha256", verify.Format{Header: "X-Sig", KeyEncoding: "hex"})
	hexKey.Secrets = []string{hex.EncodeToString([]byte("secret"))}
	hashed := fmt.Sprintf("/in?bodySHA256=%x", sha256.Sum256([]byte(body)))
	twilioJSON := "X-Twilio-Signature: " + base64Sign("https://hooks.example.com"+hashed)
	return []generalCase{
		{"hex key", hexKey, request("X-Sig: " + hmacSignature), ""},
		{"sorted form", wallet, post("/", "b=x+y&sign="+walletSign+"&empty=&type=MD5&a=1", formType), ""},
		{"sorted form, one more field", wallet, post("/", "a=1&b=x+y&c=2&sign="+walletSign, formType), "does not match"},
		{"sorted form, a second value", wallet, post("/", "a=1&a=2&b=x+y&sign="+walletSign, formType), "does not match"},
		{"sorted form under another label", wallet, post("/", "a=1&b=x+y&sign="+walletSign, "Content-Type: text/plain"), "not a URL-encoded form"},
		{"sorted JSON", timedJSON, post("/", `{"z":null,"n":1.50,"at":1700000000,"sig":"`+hexSign("1700000000|1.50|")+`"}`), ""},
		{"sorted query", inQuery, post("/?b=2&sig="+hexSign("a=1&b=2")+"&a=1", ""), ""},
		{"XML", inXML, post("/", "<a><at>"+timestamp+"</at><sig>"+hexSign(timestamp)+"</sig></a>"), ""},
		{"Authorization", inAuthorization, request("X-At: "+rfcTime, "Authorization: HMAC "+hexSign(timestamp+rfcTime+body)), ""},
		{"quoted entries", quoted, request(`X-Sig: key="1"; at="` + timestamp + `"; sig="00"; sig="` + hexSign(timestamp+body) + `"`), ""},
		{"elements", signedItems, post("/", "["+item("a")+`,{"id":"b","memo":"m","sig":"`+hexSign("b|m")+`"}]`), ""},
		{"elements, one forged", signedItems, post("/", "["+item("a")+","+item("c")+"]"), "in element 1, the signature does not match"},
		{"elements, one unsigned", signedItems, post("/", "["+item("a")+`,{"id":"b"}]`), "in element 1"},
		{"elements, none", signedItems, post("/", "[]"), "no signed element"},
		{"elements, a member twice", signedItems, post("/", `[{"id":"x",`+item("a")[1:]+"]"), "duplicate"},
		{"mercadopago, lower case", named("mercadopago"), mercado("/?data.id=ORD1", "id:ord1;"), ""},
		{"mercadopago, mixed case", named("mercadopago"), mercado("/?data.id=Ord1", "id:ord1;"), "does not match"},
		{"mercadopago, id twice", named("mercadopago"), mercado("/?data.id=1&data.id=1", "id:1;"), "more than once"},
		{"mercadopago, an added request id", named("mercadopago"), mercado("/?data.id=1", "id:1;", "X-Request-Id: new"), "does not match"},
		{"twilio, JSON", named("twilio"), post(hashed, body, twilioJSON), ""},
		{"twilio, JSON removed", named("twilio"), post(hashed, "", twilioJSON), "hash in the query"},
		{"twilio, JSON added", named("twilio"), post("/in", body, "X-Twilio-Signature: "+base64Sign("https://hooks.example.com/in")), "not a URL-encoded form"},
	}
}

func TestGeneralSchemes(t *testing.T) {
	for _, tt := range generalCases() {
		t.Run(tt.name, func(t *testing.T) { checkError(t, errorOf(mustNew(t, tt.config), tt.request), tt.cause) })
	}
}

// deliver stores a verified request as the inbox does, and signs it again an hour later.
func deliver(t *testing.T, first, later *verify.Verifier, r verify.Request) verify.Request {
	t.Helper()
	var proof verify.Proof
	if err := json.Unmarshal(must(json.Marshal(must(first.Verify(r)))), &proof); err != nil {
		t.Fatal(err)
	}
	d := verify.Delivery{URL: r.URL, Header: r.Header.Clone(), Body: r.Content}
	for _, name := range append(first.SecretHeaders(), "Authorization") {
		d.Header.Del(name)
	}
	r.Now = r.Now.Add(time.Hour)
	if err := later.Sign(&d, proof, r.Now); err != nil {
		t.Fatal(err)
	}
	r.URL, r.Header = d.URL, d.Header
	setBody(&r, string(d.Body))
	return r
}

func TestADeliveryKeepsASignatureForEachSecretOfARotation(t *testing.T) {
	verifier := func(secrets ...string) *verify.Verifier {
		return mustNew(t, verify.Config{Scheme: "standard_webhooks", Secrets: secrets})
	}
	signature := func(secret string) string {
		mac := hmac.New(sha256.New, []byte(secret))
		mac.Write([]byte("msg_1." + timestamp + "." + body))
		return "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
	}
	const oldSecret, newSecret = "whsec_b2xk", "whsec_bmV3"
	proxy := verifier(newSecret, oldSecret)
	delivered := deliver(t, proxy, proxy, standardRequest("msg_1", timestamp, signature("old")+" v1,AAAA "+signature("new")))
	for _, secret := range []string{oldSecret, newSecret} {
		checkError(t, errorOf(verifier(secret), delivered), "")
	}
}

func TestSignedAgainUnderANewSecret(t *testing.T) {
	for _, tt := range generalCases() {
		if tt.cause != "" {
			continue
		}
		t.Run(tt.name, func(t *testing.T) {
			first := mustNew(t, tt.config)
			tt.config.Secrets = []string{"abcd"}
			later := mustNew(t, tt.config)
			r := deliver(t, first, later, tt.request)
			checkError(t, errorOf(later, r), "")
			checkError(t, errorOf(first, r), "does not match")
		})
	}
}

func TestSigningKeepsTheSendersSpelling(t *testing.T) {
	v := mustNew(t, quoted)
	r := deliver(t, v, v, request(`X-Sig: key="1"; at="`+timestamp+`"; sig="`+strings.ToUpper(hexSign(timestamp+body))+`"; sig="00"; v=2`))
	if got, want := r.Header.Get("X-Sig"), `key="1"; at="1700003600"; sig="`+strings.ToUpper(hexSign("1700003600"+body))+`"; v=2`; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestSortedParametersIgnoreOrderAndCoverEveryValue(t *testing.T) {
	random, v := mathrand.New(mathrand.NewPCG(1, 2)), mustNew(t, inQuery)
	for range 200 {
		var sent, signed []string
		for i := range 1 + random.IntN(8) {
			value := string([]rune{rune(32 + random.IntN(300)), rune(32 + random.IntN(300))})
			sent, signed = append(sent, fmt.Sprintf("p%d=%s", i, url.QueryEscape(value))), append(signed, fmt.Sprintf("p%d=%s", i, value))
		}
		random.Shuffle(len(sent), func(i, j int) { sent[i], sent[j] = sent[j], sent[i] })
		target := "/?sig=" + hexSign(strings.Join(signed, "&")) + "&" + strings.Join(sent, "&")
		checkError(t, errorOf(v, post(target, "")), "")
		checkError(t, errorOf(v, post(target+"x", "")), "does not match")
	}
}

// FuzzGeneralSchemes checks that nothing passes under a secret that signed nothing.
func FuzzGeneralSchemes(f *testing.F) {
	var verifiers []*verify.Verifier
	for _, tt := range generalCases() {
		f.Add(tt.request.URL.RawQuery, tt.request.Content, tt.request.Header.Get("X-Sig"))
		tt.config.Secrets = []string{"abcd"}
		verifiers = append(verifiers, mustNew(f, tt.config))
	}
	f.Fuzz(func(t *testing.T, query string, content []byte, header string) {
		r := post("/", string(content), formType, "X-Sig: "+header, "X-Signature: "+header, "X-Twilio-Signature: "+header)
		r.URL.RawQuery = query
		for _, v := range verifiers {
			if errorOf(v, r) == nil {
				t.Error("verified")
			}
		}
	})
}

func TestThePublicURL(t *testing.T) {
	const forwarded = "X-Forwarded-Host: hooks.example.com"
	for _, tt := range []struct {
		signed, host, header, setting string
		tls, trusted, passes          bool
	}{
		{signed: "https://hooks.example.com/in?a=%20", host: "hooks.example.com", passes: true},
		{signed: "https://hooks.example.com/in?a=%20", host: "hooks.example.com:8080", passes: true},
		{signed: "https://hooks.example.com:443/in?a=%20", host: "hooks.example.com", passes: true},
		{signed: "https://hooks.example.com:8443/in?a=%20", host: "hooks.example.com", header: "X-Forwarded-Port: 8443", passes: true},
		{signed: "http://hooks.example.com/in?a=%20", host: "hooks.example.com", passes: true},
		{signed: "http://hooks.example.com/in?a=%20", host: "hooks.example.com", tls: true},
		{signed: "https://hooks.example.com/other?a=%20", host: "hooks.example.com"},
		{signed: "https://hooks.example.com/in?a=%20", host: "10.0.0.7:8080", header: forwarded, passes: true},
		{signed: "https://hooks.example.com/in?a=%20", host: "proxy.internal", header: forwarded, trusted: true, passes: true},
		{signed: "https://hooks.example.com/in?a=%20", host: "live.example.com", header: forwarded},
		{signed: "https://a.example.com/in?a=%20", host: "proxy.internal", setting: "https://a.example.com/", passes: true},
		{signed: "https://a.example.com/x/in?a=%20", host: "proxy.internal", setting: "https://a.example.com/x/in", passes: true},
		{signed: "https://proxy.internal/in?a=%20", host: "proxy.internal", setting: "https://a.example.com"},
	} {
		config := named("square")
		config.URL = tt.setting
		r := post("/in?a=%20", body, tt.header, "X-Square-Hmacsha256-Signature: "+base64Sign(tt.signed+body))
		r.Host, r.TLS = tt.host, tt.tls
		r.Lookup = func(string) fields.Value { return fields.Value{Kind: fields.String, Text: fmt.Sprint(tt.trusted)} }
		if err := errorOf(mustNew(t, config), r); (err == nil) != tt.passes {
			t.Errorf("%+v: %v", tt, err)
		}
	}
}

func TestPublicKeySignaturesAreCheckedAndLeftAsTheyCame(t *testing.T) {
	public, private, _ := ed25519.GenerateKey(nil)
	v1a := "v1a," + base64.StdEncoding.EncodeToString(ed25519.Sign(private, []byte("msg_1."+timestamp+"."+body)))
	v := mustNew(t, verify.Config{Scheme: "standard_webhooks", Secrets: []string{"whsec_b2xk", "whpk_" + base64.StdEncoding.EncodeToString(public)}})
	checkError(t, errorOf(v, standardRequest("msg_2", timestamp, v1a)), "does not match")
	if r := deliver(t, v, v, standardRequest("msg_1", timestamp, "v1,AAAA "+v1a)); r.Header.Get("Webhook-Timestamp") != timestamp {
		t.Errorf("the request was changed: %v", r.Header)
	}

	key, sum := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), sha256.Sum256([]byte(body))
	r, s, _ := ecdsa.Sign(rand.Reader, key, sum[:])
	config := general("ecdsa_sha256", verify.Format{Header: "X-Sig"})
	config.Secrets = []string{asPEM("PUBLIC KEY", must(x509.MarshalPKIXPublicKey(key.Public())))}
	checkError(t, errorOf(mustNew(t, config), request(fmt.Sprintf("X-Sig: %064x%064x", r, s))), "")
	checkError(t, errorOf(mustNew(t, config), request(fmt.Sprintf("X-Sig: %064x%064x", s, r))), "does not match")
}

func TestToken(t *testing.T) {
	for _, tt := range []struct{ header, prefix, secret, sent, restored, cause string }{
		{"X-Token", "", "a,b", "a,b", "a,b", ""},
		{"X-Token", "", "secret", "secret, secret", "secret", ""},
		{"Authorization", "", "secret", "bearer  secret", "Bearer secret", ""},
		{"Authorization", "", "Basic dTpw\n", "BASIC dTpw", "Basic dTpw", ""},
		{"Authorization", "Token", "secret", "token secret", "Token secret", ""},
		{"X-Token", "", "secret", "Secret", "", "does not hold"},
		{"X-Token", "", "secret", "guess,secret", "", "different values"},
		{"X-Token", "", "secret", "", "", "missing"},
	} {
		v := mustNew(t, verify.Config{Scheme: "token", Secrets: []string{"old", tt.secret}, Format: verify.Format{Header: tt.header, Prefix: tt.prefix}})
		r := request(tt.header + ": " + tt.sent)
		checkError(t, errorOf(v, r), tt.cause)
		if tt.cause != "" {
			continue
		}
		if got := deliver(t, v, v, r).Header.Get(tt.header); got != tt.restored || v.ReadsBody() || len(v.SecretHeaders()) != 1 {
			t.Errorf("%+v: the delivery has %q", tt, got)
		}
	}
}

func TestSigns(t *testing.T) {
	const header = "http.request.header."
	adyen := verify.Config{Scheme: "adyen", Secrets: []string{"abcd"}}
	items := must(fields.ParsePath("json.notificationItems"))
	for _, tt := range []struct {
		config           verify.Config
		signed, unsigned string
	}{
		{plainHMAC, "body.json.id digest.body digest.json.a item.id digest.item", "body.query.id digest.query.id " + header + "Webhook-Id " + header + "X-Sig"},
		{hmacConfig("", "", "{body.json.data}{body.json.n}"), "body.json.n body.json.data.id digest.json.data", "body.json.id body.json.nonce digest.body item.id"},
		{hmacConfig("", "", "{http.request.orig_uri}{body}"), "body.query.id http.request.uri.query.id http.request.uri.path", header + "X-Id"},
		{standard, header + "Webhook-Id " + header + "Svix-Id", header + "Idempotency-Key"},
		{adyen, "item.NotificationRequestItem.pspReference digest.item.NotificationRequestItem.success body.json.notificationItems.0.NotificationRequestItem.eventCode",
			"item.NotificationRequestItem.eventDate digest.item digest.body body.json.live"},
		{named("mercadopago"), "digest.body body.query.data.id " + header + "X-Request-Id", "body.json.id body.json.data.id body.query.type"},
		{named("twilio"), "body.form.MessageSid body.json.id body.query.a digest.body", header + "I-Twilio-Idempotency-Token"},
		{wallet, "body.form.a digest.form.a", "body.form.type body.form.sign body.query.a digest.body"},
	} {
		v := mustNew(t, tt.config)
		for want, names := range map[bool]string{true: tt.signed, false: tt.unsigned} {
			for name := range strings.FieldsSeq(names) {
				if v.Signs(name, &items) != want {
					t.Errorf("%s %s: want %v for {%s}", tt.config.Scheme, tt.config.Message, want, name)
				}
			}
		}
	}
}
