package notify

import (
	"bytes"
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"example.com/amends/events"
	"example.com/amends/internal/config"
	"example.com/amends/internal/core/rules"
)

const (
	attemptTimeout = 10 * time.Second
	replyBytesMax  = 64 << 10 // read, so that the connection can be used again
)

// A Notice says that an intent waits. Its JSON holds no argument, result, note or
// message, because a webhook often ends in a chat room.
type Notice struct {
	Tenant      string    `json:"tenant"`
	Intent      string    `json:"intent"`
	State       string    `json:"state"`
	Position    uint64    `json:"position"` // of the event with which it began to wait
	Agent       string    `json:"agent,omitempty"`
	Requester   string    `json:"requester,omitempty"`
	Session     string    `json:"session,omitempty"`
	Step        int       `json:"step,omitempty"`
	Rule        string    `json:"rule,omitempty"`
	Needs       string    `json:"needs,omitempty"` // who has yet to approve, if a rule names them
	Expires     time.Time `json:"expires,omitzero"`
	Traceparent string    `json:"traceparent,omitempty"`

	note    string // only Slack's format has it
	stalled string // why, if it is
}

// Of returns the notice of an intent that needs a person, or waits out an outage.
func Of(tenant string, s *rules.State, in *rules.Intent) Notice {
	n := Notice{
		Tenant: tenant, Intent: in.ID, State: in.State(), Position: cmp.Or(in.Asked, in.Last), Step: in.At.Step,
		Agent: in.Agent, Requester: in.Requester, Session: in.Session, Traceparent: in.Traceparent, note: in.Note,
	}
	if in.At.Stalled {
		n.stalled = whyStalled(s, in)
	}
	if a := in.Approval; a != nil && len(a.Asks) > 0 {
		n.Step, n.Rule, n.Expires = a.Asks[0].Step, a.Asks[0].Rule, a.Expires.Std()
		n.Needs = rules.StillNeeded(s.Standings(in))
	}
	return n
}

// id comes from the ledger alone, so it is the same after a restart.
func (n Notice) id() string {
	return "msg_" + events.Digest(fmt.Appendf(nil, "%s %s %d", n.Intent, n.State, n.Position))[:32]
}

func newClient() *http.Client {
	return &http.Client{
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, IdleConnTimeout: 30 * time.Second},
		Timeout:       attemptTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// sign is the signature of Standard Webhooks.
func sign(key []byte, id, timestamp string, body []byte) string {
	mac := hmac.New(sha256.New, key)
	fmt.Fprintf(mac, "%s.%s.%s", id, timestamp, body)
	return "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

// send makes one attempt. Its errors never quote the URL, which may be a credential.
func (n *Notifier) send(ctx context.Context, hook *config.Webhook, notice Notice) error {
	now := time.Now().UTC()
	body, err := body(hook, notice, now)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, hook.URL, bytes.NewReader(body))
	if err != nil {
		return withoutURL(err)
	}
	id, timestamp := notice.id(), strconv.FormatInt(now.Unix(), 10)
	request.Header = http.Header{
		"Content-Type": {"application/json"}, "User-Agent": {"amends"},
		"Webhook-Id": {id}, "Webhook-Timestamp": {timestamp},
	}
	if hook.Key != nil {
		request.Header.Set("Webhook-Signature", sign(hook.Key, id, timestamp, body))
	}
	response, err := n.client.Do(request)
	if err != nil {
		return withoutURL(err)
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, replyBytesMax) // only the status counts
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("it was answered with status %d", response.StatusCode)
	}
	return nil
}

func withoutURL(err error) error {
	if quoting, ok := errors.AsType[*url.Error](err); ok {
		return quoting.Err
	}
	return err
}
