package declared

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"

	"example.com/amends/events"
	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/catalog/expr"
	"example.com/amends/internal/target"
)

func TestExpressionsRefineTheStatus(t *testing.T) {
	for _, c := range []struct {
		name, applied, failed, pending, result string
		status                                 int
		body                                   string
		want                                   target.Verdict
		wantResult                             string
	}{
		{name: "declined in a 200", failed: "has(reply.body.declined)", status: 200, body: `{"declined":1}`, want: target.Failed},
		{name: "not declined", failed: "has(reply.body.declined)", status: 200, body: `{"n":0.10}`, want: target.Applied, wantResult: `{"n":0.10}`},
		{name: "plain 4xx page", failed: "reply.body.declined", pending: "reply.body.wait", status: 400, body: `"<html>"`, want: target.Failed},
		{name: "plain 5xx page", failed: "reply.body.declined", status: 502, body: `"<html>"`},
		{name: "a gateway's page lacks every field", failed: "!has(reply.body.succeeded)", status: 504, body: `"<html>"`},
		{name: "so does a page with a 200", failed: "!has(reply.body.succeeded)", status: 200, body: `"<html>"`},
		{name: "and an empty reply", failed: "!has(reply.body.succeeded)", status: 204},
		{name: "5xx known not to apply", failed: "reply.status == 503", status: 503, want: target.Failed},
		{name: "whatever its page", failed: "reply.status == 503 || has(reply.body.declined)", status: 503, body: `"<html>"`, want: target.Failed},
		{name: "no body, no decline", failed: "has(reply.body.declined)", status: 204, want: target.Applied, wantResult: `null`},
		{name: "a rate limit stays one", failed: "reply.status != 200", status: 429, want: target.Later},
		{name: "failed does not fit", failed: "reply.body.declined", status: 200, body: `{}`},
		{name: "pending does not fit", failed: "true", pending: "reply.body.wait", status: 200, body: `{}`},
		{name: "both", failed: "true", pending: "true", status: 200, body: `{}`},
		{name: "pending in a 200", pending: "reply.body.wait", status: 200, body: `{"wait":true}`, want: target.Pending, wantResult: `{"wait":true}`},
		{name: "pending in a 409", pending: "reply.status == 409", status: 409, want: target.Pending, wantResult: `null`},
		{name: "result", result: "reply.body.id", status: 200, body: `{"id":9007199254740993}`, want: target.Applied, wantResult: `9007199254740993`},
		{name: "result does not fit", result: "reply.body.id", status: 200, body: `{}`},
		{name: "but applied vouches", applied: "true", result: "reply.body.id", status: 200, body: `{}`, want: target.Applied, wantResult: `{}`},
		{name: "202 is done", applied: "reply.status == 202", status: 202, want: target.Applied, wantResult: `null`},
		{name: "202 that applied does not name", applied: "true", status: 202, want: target.Pending, wantResult: `null`},
		{name: "202 on which failed does not fit", failed: "reply.body.declined", status: 202, want: target.Pending, wantResult: `null`},
		{name: "applied does not hold", applied: "has(reply.body.id)", status: 200, body: `{"error":1}`},
		{name: "applied holds for text by omission", applied: "!has(reply.body.error)", status: 200, body: `"sign in"`},
		{name: "or for no body", applied: "!has(reply.body.error)", status: 200},
		{name: "or for an error", applied: "!has(reply.body.error)", status: 400, body: `{}`, want: target.Failed},
		{name: "gone already", applied: "reply.status in [204, 404]", status: 404, want: target.Applied, wantResult: `null`},
		{name: "failed outranks applied", applied: "reply.status == 200", failed: "reply.body.declined", status: 200, body: `{"declined":true}`, want: target.Failed},
		{name: "207 in full", applied: "reply.status == 207 && reply.body.all(n, n == 200)", status: 207, body: `[200]`, want: target.Applied, wantResult: `[200]`},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := request(t)
			r.Capability.Failed, r.Capability.Pending, r.Capability.Result = cel(t, c.failed), cel(t, c.pending), cel(t, c.result)
			r.Capability.Applied = cel(t, c.applied)
			o := New(answering(c.status, c.body), nil).Call(t.Context(), r)
			if o.Verdict != c.want || string(o.Result) != c.wantResult || (o.Error == nil) == (c.wantResult == "") {
				t.Fatalf("got verdict %d, result %s, error %v", o.Verdict, o.Result, o.Error)
			}
		})
	}
}

func TestTransportErrors(t *testing.T) {
	for err, want := range map[error]target.Verdict{
		errReset: target.Unknown, &UnsentError{errReset}: target.Later, &UnsendableError{errReset}: target.Failed,
	} {
		d, r := New(&site{err: err}, nil), request(t)
		if o := d.Call(t.Context(), r); o.Verdict != want || !strings.Contains(o.Error.Message, "reset") {
			t.Errorf("call after %v: %+v", err, o)
		}
		r.Capability.Lookup = &catalog.Lookup{Call: at(t, "/x"), Absent: cel(t, "true")}
		if o := d.Lookup(t.Context(), r); o.Verdict != target.Unknown {
			t.Errorf("look-up after %v: %+v", err, o)
		}
	}
	r := request(t)
	r.Capability.Class = events.Read
	if o := New(&site{err: errReset}, nil).Call(t.Context(), r); o.Verdict != target.Later {
		t.Errorf("a read was left %+v", o)
	}
}

func TestRetryAfter(t *testing.T) {
	now := time.Unix(1_800_000_000, 0)
	type h = map[string]string
	for _, c := range []struct {
		status  int
		headers h
		want    time.Duration
	}{
		{429, nil, 0},
		{503, h{"retry-after": "7"}, 7 * time.Second},
		{429, h{"retry-after": "7200, 7200"}, 2 * time.Hour},
		{429, h{"retry-after": "-1"}, 0},
		{429, h{"retry-after": "NaN"}, 0},
		{429, h{"retry-after": "1e300"}, retryAfterMax},
		{429, h{"retry-after": "Sun, 06 Nov 1994 08:49:37 GMT", "date": "Sun, 06 Nov 1994 08:49:07 GMT"}, 30 * time.Second},
		{429, h{"x-ratelimit-reset": "5"}, 5 * time.Second},
		{429, h{"x-ratelimit-reset": "1800000009000"}, 9 * time.Second},
		{403, h{"x-ratelimit-remaining": "0", "x-ratelimit-reset": "1800000090"}, 90 * time.Second},
		{403, h{"x-ratelimit-remaining": "9", "x-ratelimit-reset": "1800003000"}, time.Minute},
		{500, h{"x-ratelimit-reset": "1800003000"}, 0},
	} {
		reply := &expr.Reply{Status: c.status, Headers: c.headers, Body: []byte(`"secondary rate limit"`)}
		if got := retryAfter(reply, now); got != c.want {
			t.Errorf("%d %v: waits %v, want %v", c.status, c.headers, got, c.want)
		}
	}
}

func TestLookup(t *testing.T) {
	list := [4]string{"size(reply.body) > 0", "size(reply.body) == 0", "", "reply.body[0]"}
	byStatus := [4]string{"reply.status == 200", "reply.status != 200"}
	job := [4]string{"reply.body.s == 'done'", "reply.body.s == 'none'", "reply.body.s == 'dead'"}
	for _, c := range []struct {
		rule         [4]string
		status       int
		body, result string
		want         target.Verdict
	}{
		{list, 200, `[{"id":1}]`, `{"id":1}`, target.Applied},
		{list, 200, `[]`, "", target.Absent},
		{list, 200, `"<html>"`, "", target.Unknown},
		{list, 204, ``, "", target.Unknown},
		{list, 206, `[]`, "", target.Unknown},
		{[4]string{"size(reply.body) > 0"}, 200, `"sign in"`, "", target.Unknown},
		{[4]string{"has(reply.body.id)", "!has(reply.body.id)"}, 200, ``, "", target.Unknown},
		{list, 202, `{}`, "", target.Unknown},
		{list, 404, `{}`, "", target.Unknown},
		{list, 404, `["no such route"]`, "", target.Unknown},
		{byStatus, 200, `{"id":1}`, `{"id":1}`, target.Applied},
		{byStatus, 404, ``, "", target.Absent},
		{byStatus, 302, ``, "", target.Unknown},
		{byStatus, 400, ``, "", target.Unknown},
		{byStatus, 401, ``, "", target.Unknown},
		{byStatus, 403, ``, "", target.Unknown},
		{byStatus, 429, ``, "", target.Unknown},
		{byStatus, 500, ``, "", target.Unknown},
		{job, 200, `{"s":"dead"}`, "", target.Failed},
		{job, 200, `{"s":"running"}`, "", target.Unknown},
		{[4]string{"has(reply.body.id)", "!has(reply.body.id)"}, 200, `"<html>"`, "", target.Unknown},
		{[4]string{"true", "true"}, 200, `{}`, "", target.Unknown},
	} {
		r := request(t)
		r.Capability.Lookup = &catalog.Lookup{
			Call: at(t, "/x"), Applied: cel(t, c.rule[0]), Absent: cel(t, c.rule[1]), Failed: cel(t, c.rule[2]), Result: cel(t, c.rule[3]),
		}
		o := New(answering(c.status, c.body), nil).Lookup(t.Context(), r)
		if o.Verdict != c.want || string(o.Result) != c.result || o.Verdict == target.Unknown && o.Error == nil {
			t.Errorf("%q on %d %s: verdict %d, result %s, error %v", c.rule, c.status, c.body, o.Verdict, o.Result, o.Error)
		}
	}
}

func TestWhatALookupCannotGoBy(t *testing.T) {
	const lastPage, firstPage = `</x?page=1>; rel="prev"`, `</x?page=2>; rel="next", </x?page=9>; rel="last"`
	for name, c := range map[string]struct {
		reply expr.Reply
		want  target.Verdict
	}{
		"a page":         {reply: expr.Reply{Status: 200, Origin: expr.Origin{Page: true}}},
		"a page's 404":   {reply: expr.Reply{Status: 404, Origin: expr.Origin{Page: true}}},
		"a cached 404":   {reply: expr.Reply{Status: 404, Origin: expr.Origin{Cached: true}}},
		"part of a list": {reply: expr.Reply{Status: 404, Headers: map[string]string{"link": firstPage}}},
		"its end":        {expr.Reply{Status: 404, Headers: map[string]string{"link": lastPage}}, target.Absent},
		"may be cached":  {expr.Reply{Status: 404, Origin: expr.Origin{AgeMax: time.Minute}}, target.Absent},
	} {
		r := request(t)
		r.Capability.Lookup = &catalog.Lookup{Call: at(t, "/x"), Applied: cel(t, "reply.status == 200"), Absent: cel(t, "reply.status == 404")}
		o := New(&site{replies: map[string]expr.Reply{"/x": c.reply}}, nil).Lookup(t.Context(), r)
		if o.Verdict != c.want || o.AgeMax != c.reply.Origin.AgeMax {
			t.Errorf("%s: %+v, %v", name, o, o.Error)
		}
	}
}

func TestAnyReplyCanHalt(t *testing.T) {
	r := request(t, catalog.Read{Name: "x", Call: at(t, "/x")})
	r.Capability.Target.HaltWhen = cel(t, "reply.status == 423")
	r.Capability.Lookup = &catalog.Lookup{Call: at(t, "/x")}
	for status, want := range map[int]bool{423: true, 400: false} {
		d := New(answering(status, `"frozen"`), nil)
		reading, err := d.Read(t.Context(), r)
		if err == nil {
			t.Errorf("a read passed with status %d", status)
		}
		for _, halt := range []string{reading.Halt, d.Call(t.Context(), r).Halt, d.Lookup(t.Context(), r).Halt} {
			if strings.Contains(halt, "frozen") != want {
				t.Errorf("status %d: halt is %q", status, halt)
			}
		}
	}
}

func TestMessagesAreBoundedAndHoldNoSecret(t *testing.T) {
	secrets := []string{"sk_live/123456", "pw", ""}
	o := New(answering(401, `{"said":"sk_live\/123456, sk_live%2F123456 or pw, upward"}`), secrets).Call(t.Context(), request(t))
	want := `status 401 Unauthorized: {"said":"` + struck + ", " + struck + " or " + struck + `, upward"}`
	if o.Error.Message != want {
		t.Errorf("got %s", o.Error.Message)
	}
	for pad := 990; pad < 1030; pad++ {
		body := `"` + strings.Repeat("é", pad) + "sk_live/123456" + strings.Repeat("é", 99) + `"`
		m := New(answering(400, body), secrets).Call(t.Context(), request(t)).Error.Message
		if len(m) > messageBytesMax || !utf8.ValidString(m) || strings.Contains(m, "sk_") {
			t.Fatalf("%d bytes, ending %q", len(m), m[len(m)-40:])
		}
	}
}

func TestSecretsAreStruckFromValues(t *testing.T) {
	body := `{"secret-one":1,"secret-two":["\u0073ecret-one",12345678],"pw":"pw\n","n":0.10}`
	want := strings.ReplaceAll(`{"#":1,"#'":["#","#"],"pw":"pw\n","n":0.10}`, "#", struck)
	d := New(answering(200, body), []string{"secret-one", "secret-two", "12345678", "pw"})
	r := request(t, catalog.Read{Name: "x", Call: at(t, "/x")})
	if got := d.Call(t.Context(), r).Result; string(got) != want {
		t.Errorf("result %s", got)
	}
	if reading, err := d.Read(t.Context(), r); string(reading.State) != `{"x":`+want+`}` {
		t.Errorf("state %s, %v", reading.State, err)
	}
}

func TestEncodedSecretsAreStruck(t *testing.T) {
	const secret = "sk_live_???>>>0123456789"
	echoes := []string{hex.EncodeToString([]byte(secret))}
	for _, user := range []string{"", "a:", "an:", "ann:"} {
		echoes = append(echoes, base64.StdEncoding.EncodeToString([]byte(user+secret)), base64.RawURLEncoding.EncodeToString([]byte(user+secret+";")))
	}
	for _, echo := range echoes {
		got := New(answering(200, `{"said":"`+echo+`"}`), []string{secret}).Call(t.Context(), request(t)).Result
		if !strings.Contains(string(got), struck) || strings.Contains(string(got), echo[10:20]) {
			t.Errorf("%s became %s", echo, got)
		}
	}
}

func TestStrikingKeepsJSONValid(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		secret := "SECRET" + rapid.StringOfN(rapid.RuneFrom([]rune("\"\\/<é,:{ ")), 2, 6, -1).Draw(t, "secret")
		around := rapid.StringMatching(`[a-z"\\]{0,4}`).Draw(t, "around")
		value, _ := json.Marshal(map[string][]string{around + secret: {secret + around, around}})
		clean := newRedactor([]string{secret}).json(value)
		if err := userjson.Check(clean); err != nil || strings.Contains(string(clean), "SECRET") {
			t.Fatalf("%s became %s: %v", value, clean, err)
		}
	})
}

func TestAStruckValueIsNeverWrittenBack(t *testing.T) {
	s, r := answering(200, `{}`), request(t)
	r.Before = []byte(`{"hook":{"token":"` + struck + `","url":"u"}}`)
	for _, c := range []struct {
		field string
		want  target.Verdict
	}{{"token", target.Failed}, {"url", target.Applied}} {
		r.Capability.Call.Body = at(t, "${{ before.hook."+c.field+" }}").Path
		if o := New(s, nil).Call(t.Context(), r); o.Verdict != c.want {
			t.Errorf("writing the %s: %+v", c.field, o)
		}
	}
	if len(s.asked) != 1 {
		t.Errorf("sent %v", s.asked)
	}
}
