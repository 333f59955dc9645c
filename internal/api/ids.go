package api

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"time"

	"example.com/amends/client"
	"example.com/amends/events"
	"example.com/amends/internal/core/rules"
	"example.com/amends/internal/tenant"
	"example.com/amends/projector"
)

const (
	idsMax = 20 // of one reply
	// The end of an id is looked for among this many of the newest. So that an older
	// id is not taken for a newer that ends alike, an end has 40 random bits or more.
	idsSearchedMax = 100_000
	idEndBytesMin  = 8
	// ownIDsSearchedMax bounds a search that has to read each row.
	ownIDsSearchedMax = 10_000
	keyedIDsMax       = 4096 // of one reply to keyed_within
)

// An idField is a field of a request that takes an id, or a short form of one.
type idField struct {
	name, of   string
	wholeBytes int
	index      []int
}

// idFields returns those of a type of request.
func idFields(request reflect.Type) (fields []idField) {
	for _, f := range []idField{
		{name: "Intent", of: "intents", wholeBytes: len(tenant.NewID("i"))}, {name: "Session", of: "sessions", wholeBytes: len(tenant.NewID("ses"))},
	} {
		if field, has := request.FieldByName(f.name); has {
			f.index = field.Index
			fields = append(fields, f)
		}
	}
	return fields
}

// withWholeIDs has a parser put the whole id in the place of each short one, so that no verb
// and no event sees a short form. One that fits nothing stays, for the verb to say what is wrong.
func withWholeIDs[Request any](read func([]byte) (Request, error)) func(*request, []byte) (Request, error) {
	fields := idFields(reflect.TypeFor[Request]())
	return func(r *request, body []byte) (Request, error) {
		asked, err := read(body)
		for i := 0; err == nil && i < len(fields); i++ {
			if given := reflect.ValueOf(&asked).Elem().FieldByIndex(fields[i].index); given.Len() > 0 && given.Len() < fields[i].wholeBytes {
				var id string
				id, err = r.wholeID(fields[i].of, given.String())
				given.SetString(id)
			}
		}
		return asked, err
	}
}

func (r *request) wholeID(of, short string) (string, error) {
	like := strings.TrimPrefix(short, "…") // as the console prints the end of an id
	if like == "" {
		return short, nil
	}
	found, err := r.idsLike(of, like)
	switch {
	case err != nil || len(found.IDs) == 0:
		return short, err
	case len(found.IDs) == 1 && len(like) >= idEndBytesMin:
		return found.IDs[0], nil
	case len(found.IDs) == 1: // every id starts alike, so one that an agent made up must not stand for the only one there is
		return short, failure(CodeAmbiguous, "%q is too short to stand for %s, so nothing was done; give %d or more characters of the id",
			short, found.IDs[0], idEndBytesMin)
	case found.More:
		found.IDs = append(found.IDs, "and more")
	}
	return short, failure(CodeAmbiguous, "%q fits several %s, so nothing was done; give more of the id, or its last %d characters: %s",
		short, of, idEndBytesMin, strings.Join(found.IDs, ", "))
}

// An idSearch collects the ids that fit a short form.
type idSearch struct {
	like  string
	found []string
	left  int // ids that may still be looked at
}

func (s *idSearch) visit(id string) bool {
	fits := strings.HasPrefix(id, s.like) || len(s.like) >= idEndBytesMin && strings.HasSuffix(id, s.like)
	if fits && !slices.Contains(s.found, id) {
		s.found = append(s.found, id)
	}
	s.left--
	return len(s.found) <= idsMax && s.left > 0
}

// visitIf counts an id that the caller may not know of, and does not look at it.
func (s *idSearch) visitIf(known bool, id string) bool {
	if known {
		return s.visit(id)
	}
	s.left--
	return s.left > 0
}

func findIDs(r *request, q client.IDsRequest) (*client.IDsReply, error) {
	if err := cmp.Or(oneOf("of", q.Of, "intents", "sessions"), label("like", q.Like, nameBytesMax)); err != nil {
		return nil, err
	}
	switch {
	case q.KeyedWithin == nil && q.LastBegun == "":
	case r.by.Role != agent || q.Of != "intents" || q.Like != "" || q.KeyedWithin != nil && q.LastBegun != "":
		return nil, invalid("keyed_within and last_begun are for an agent's own intents, and do not go with like or with each other")
	case q.KeyedWithin != nil:
		return keyedIDs(r, q)
	default:
		return lastBegun(r, q)
	}
	return r.idsLike(q.Of, q.Like)
}

func (r *request) idsLike(of, like string) (*client.IDsReply, error) {
	s := &idSearch{like: like, found: []string{}, left: ownIDsSearchedMax}
	err := r.view(func(v *projector.View) error { return s.run(v, r.by, of == "sessions") })
	return &client.IDsReply{IDs: s.found[:min(len(s.found), idsMax)], More: len(s.found) > idsMax}, err
}

// keyedIDs lists the intents that a caller may be about to send again. The open ones are the last to be cut.
func keyedIDs(r *request, q client.IDsRequest) (*client.IDsReply, error) {
	reply := &client.IDsReply{IDs: []string{}}
	return reply, r.view(func(v *projector.View) error {
		found := slices.DeleteFunc(slices.Clone(v.Live()), func(in *rules.Intent) bool { return in.Session != r.by.Name || in.Key == "" })
		since, left := time.Now().Add(-time.Duration(*q.KeyedWithin)), idsSearchedMax
		err := v.Standing(projector.Filter{Session: r.by.Name}, 0, func(in *rules.Intent) bool {
			if in.EndedAt.Std().Before(since) {
				return false
			}
			if left--; in.Key != "" {
				found = append(found, in)
			}
			return left > 0 && len(found) <= keyedIDsMax
		})
		reply.More, found = left == 0 || len(found) > keyedIDsMax, found[:min(len(found), keyedIDsMax)]
		slices.SortFunc(found, func(a, b *rules.Intent) int { return cmp.Compare(b.Position, a.Position) })
		for _, in := range found {
			reply.IDs = append(reply.IDs, in.ID)
		}
		return err
	})
}

func lastBegun(r *request, q client.IDsRequest) (*client.IDsReply, error) {
	reply := &client.IDsReply{IDs: []string{}}
	return reply, r.view(func(v *projector.View) error {
		by := r.by.Name
		if q.AnySession {
			by = projector.BegunBy(v.OwnerOf(r.by))
		}
		id, err := v.LastBegun(by, q.LastBegun)
		if id != "" {
			reply.IDs = append(reply.IDs, id)
		}
		return err
	})
}

// run looks only at ids that the caller could list or was given, so that not
// even an ambiguity tells of another's.
func (s *idSearch) run(v *projector.View, by rules.Principal, sessions bool) error {
	switch {
	case by.Role == operator || by.Role == auditor:
		kind := rules.IntentPrefix
		if sessions {
			kind = rules.SessionPrefix
		}
		s.left = idsSearchedMax
		if err := v.NewestIDs(kind, s.like, s.visit); err != nil || len(s.like) < idEndBytesMin {
			return err
		}
		return v.NewestIDs(kind, "", s.visit)
	case by.Role == agent && sessions:
		s.visit(by.Name)
	case by.Role == agent:
		owner := v.OwnerOf(by)
		return v.Intents(projector.Filter{Agent: owner.Agent, Requester: owner.Requester, Newest: true}, func(in *rules.Intent) bool {
			return !v.Sees(by, in) || s.visit(in.ID)
		})
	case by.Role == approver && !sessions:
		for _, in := range slices.Backward(v.Live()) {
			if needsAttention(v, in) && !s.visit(in.ID) {
				return nil
			}
		}
		s.left = ownIDsSearchedMax
		return v.Intents(projector.Filter{Newest: true}, func(in *rules.Intent) bool { return s.visitIf(in.Dismissable() || hasAsked(in), in.ID) })
	case by.Role == host && sessions:
		return v.NewestSessions("", func(session *rules.Session) bool {
			return s.visitIf(session.Host == by.Actor(), session.Opened.Session)
		})
	}
	return nil
}

// hasAsked reports whether an intent has ever waited for approval, and so been listed for every approver.
func hasAsked(in *rules.Intent) bool {
	return slices.ContainsFunc(in.Log, func(m rules.Moment) bool { return m.Kind == (*events.ApprovalRequested)(nil).Kind() })
}
