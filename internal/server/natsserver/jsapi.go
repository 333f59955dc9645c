package natsserver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"example.com/amends/events"
	"example.com/amends/streams"
)

const (
	readerRequestsMax     = 1024 // that wait for the proxy; more are dropped
	readerRequestBytesMax = 1 << 20
)

// A jsAPIProxy answers the JetStream API for auditors and subscribers. Permissions
// alone cannot do it: a consumer's name, filter and delivery subject are in a
// request's body, and a push consumer could deliver into the ledger.
//
// A reader's $JS.API.> arrives in the proxy's account as gate.ID.>. Pulls do not
// pass through this code: for each consumer that the reader owns, a subject
// mapping leads on to the store.
type jsAPIProxy struct {
	account *server.Account
	store   *server.Account
	front   *nats.Conn          // in the proxy's account
	back    jetstream.JetStream // in the store's
	cluster *Cluster            // nil if the store is embedded
}

func newJSAPIProxy(s *Server) (proxy *jsAPIProxy, err error) {
	proxy = &jsAPIProxy{store: s.store, cluster: s.cluster}
	if proxy.account, err = s.nats.RegisterAccount("GATE"); err != nil {
		return nil, err
	}
	if proxy.front, err = s.connect(proxy.account, "gate"); err != nil {
		return nil, err
	}
	if proxy.back, err = s.jetStream("readers"); err != nil {
		return nil, err
	}
	return proxy, errors.Join(
		export(proxy.account, "gate.>", server.Streamed),
		proxy.account.AddServiceImport(s.store, s.cluster.pulls()+">", ""))
}

// A reader is one auditor, operator or subscriber. Its requests are taken one at a time.
type reader struct {
	Principal
	proxy     *jsAPIProxy
	subjects  string            // "gate.ID."
	streams   map[string]string // those that it may see, with their subjects
	prefix    string            // sets its consumers' names apart from everyone else's
	consumers []consumerID      // an auditor's, oldest first

	patientUntil time.Time // for the EVENTS stream to be built; zero unless it has begun to wait
}

// admit leads the JetStream API of a reader's account to the proxy.
func (proxy *jsAPIProxy) admit(p Principal, account *server.Account, id int) error {
	feed := streams.FeedStream(p.Tenant)
	r := &reader{Principal: p, proxy: proxy, subjects: fmt.Sprintf("gate.%d.", id)}
	r.streams = map[string]string{feed: streams.FeedPrefix(p.Tenant) + ">"}
	if p.audits() {
		r.prefix = "audit~" + events.Digest([]byte(p.Name))[:16] + "~"
		r.streams[streams.LedgerStream(p.Tenant)] = streams.LedgerSubject(p.Tenant)
		r.streams[streams.BlobStream(p.Tenant)] = streams.BlobPrefix(p.Tenant) + ">"
	} else if err := errors.Join(
		r.allowPulls(consumerID{feed, p.Name}),
		account.AddServiceImport(proxy.store, "$JS.ACK."+feed+"."+p.Name+".*.*.*.*.*", ""),
	); err != nil {
		return err
	}
	sub, err := proxy.front.Subscribe(r.subjects+">", r.serve)
	if err != nil {
		return err
	}
	return errors.Join(
		sub.SetPendingLimits(readerRequestsMax, readerRequestBytesMax),
		proxy.front.Flush(),
		account.AddServiceImport(proxy.account, allJS, r.subjects+">"))
}

func (r *reader) serve(m *nats.Msg) {
	call := strings.TrimPrefix(m.Subject, r.subjects)
	if strings.HasPrefix(call, "CONSUMER.MSG.NEXT.") {
		// No mapping took this pull, so for this reader the consumer does not exist.
		_ = m.RespondMsg(&nats.Msg{Header: nats.Header{"Status": {"409"}, "Description": {"Consumer Deleted"}}})
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	if r.audits() && strings.HasPrefix(call+".", "DIRECT.GET."+streams.BlobStream(r.Tenant)+".") {
		_ = m.RespondMsg(r.proxy.getDirect(ctx, call, m.Data))
		return
	}
	answer, err := r.answer(ctx, call, m.Data)
	if err != nil {
		refusal := &jetstream.APIError{Code: http.StatusServiceUnavailable, Description: err.Error()}
		errors.As(err, &refusal)
		answer, _ = json.Marshal(struct {
			Error *jetstream.APIError `json:"error"`
		}{refusal})
	}
	_ = m.Respond(answer) // fails only if nobody asked for an answer
}

func forbidden(format string, args ...any) error {
	return &jetstream.APIError{Code: http.StatusForbidden, ErrorCode: jetstream.JSErrCodeBadRequest, Description: fmt.Sprintf(format, args...)}
}

func (r *reader) answer(ctx context.Context, call string, body []byte) ([]byte, error) {
	switch call {
	case "INFO":
		return r.accountInfo(ctx)
	case "STREAM.NAMES", "STREAM.LIST":
		return r.listStreams(ctx, call == "STREAM.LIST", body)
	}
	for _, verb := range []string{"STREAM.INFO.", "STREAM.MSG.GET.", "CONSUMER.CREATE.", "CONSUMER.DURABLE.CREATE.", "CONSUMER.INFO.", "CONSUMER.DELETE."} {
		rest, ok := strings.CutPrefix(call, verb)
		if !ok {
			continue
		}
		stream, rest, _ := strings.Cut(rest, ".")
		consumer, _, _ := strings.Cut(rest, ".")
		if r.streams[stream] == "" {
			return nil, jetstream.ErrStreamNotFound.APIError()
		}
		switch {
		case strings.HasSuffix(verb, "CREATE."):
			return r.createConsumer(ctx, stream, body)
		case strings.HasPrefix(verb, "CONSUMER."):
			if _, err := r.want(ctx, stream); err != nil { // clients create a consumer when it, and not its stream, is missing
				return nil, err
			}
			return r.askConsumer(ctx, verb, consumerID{stream, consumer}, nil)
		case r.audits():
			return r.askStream(ctx, verb, stream, body)
		case verb == "STREAM.INFO.":
			return r.askStream(ctx, verb, stream, nil) // the body could ask for counts of other kinds
		}
	}
	return nil, forbidden("the role %s may not call %s: it reads streams with pull consumers of its own, and changes nothing", r.Role, call)
}

// ask calls the store's JetStream API. None of a reader's headers go along.
func (proxy *jsAPIProxy) ask(ctx context.Context, call string, body []byte) ([]byte, error) {
	m, err := proxy.back.Conn().RequestWithContext(ctx, jetstream.DefaultAPIPrefix+call, body)
	if err != nil {
		return nil, err
	}
	return m.Data, nil
}

// getDirect returns one message as it is, which is how clients ask a stream that allows it. It takes no request for a batch.
func (proxy *jsAPIProxy) getDirect(ctx context.Context, call string, body []byte) *nats.Msg {
	if len(body) > 0 {
		var request server.JSApiMsgGetRequest
		_ = json.Unmarshal(body, &request) // the store refuses one that asks for nothing
		body, _ = json.Marshal(server.JSApiMsgGetRequest{Seq: request.Seq, LastFor: request.LastFor, NextFor: request.NextFor})
	}
	m, err := proxy.back.Conn().RequestWithContext(ctx, jetstream.DefaultAPIPrefix+call, body)
	if err != nil {
		return &nats.Msg{Header: nats.Header{"Status": {"503"}, "Description": {err.Error()}}}
	}
	return &nats.Msg{Header: m.Header, Data: m.Data}
}

// accountInfo gives the API level, which tools ask for, without the usage of other tenants.
func (r *reader) accountInfo(ctx context.Context) ([]byte, error) {
	all, err := r.proxy.back.AccountInfo(ctx)
	if err != nil {
		return nil, err
	}
	return json.Marshal(struct {
		Type   string                  `json:"type"`
		API    jetstream.APIStats      `json:"api"`
		Limits jetstream.AccountLimits `json:"limits"`
	}{server.JSApiAccountInfoResponseType, jetstream.APIStats{Level: all.API.Level}, all.Limits})
}

func (r *reader) listStreams(ctx context.Context, whole bool, body []byte) ([]byte, error) {
	var request server.JSApiStreamNamesRequest
	if len(body) > 0 && json.Unmarshal(body, &request) != nil {
		return nil, jetstream.ErrBadRequest.APIError()
	}
	var names []string
	for name, subjects := range r.streams {
		if request.Subject == "" || server.SubjectsCollide(request.Subject, subjects) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	list := struct {
		Type string `json:"type"`
		server.ApiPaged
		Streams []any `json:"streams"`
	}{Type: server.JSApiStreamNamesResponseType}
	for _, name := range names {
		entry, err := r.listed(ctx, name, whole)
		if err == nil {
			list.Streams = append(list.Streams, entry)
		} else if !errors.Is(err, jetstream.ErrStreamNotFound) {
			return nil, err
		}
	}
	if whole {
		list.Type = server.JSApiStreamListResponseType
	}
	list.Total, list.Limit = len(list.Streams), len(r.streams)
	list.Offset = min(max(request.Offset, 0), list.Total)
	list.Streams = list.Streams[list.Offset:]
	return json.Marshal(list)
}

// listed returns a stream's name, or with whole its description.
func (r *reader) listed(ctx context.Context, name string, whole bool) (any, error) {
	if name == streams.FeedStream(r.Tenant) {
		if !whole {
			return name, nil
		}
		feed, err := r.want(ctx, name)
		if err != nil {
			return nil, err
		}
		return asBuilt(feed), nil
	}
	stream, err := r.proxy.back.Stream(ctx, name)
	if err != nil || !whole {
		return name, err
	}
	return stream.CachedInfo(), nil
}
