package api

import (
	"cmp"
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/amends/client"
	"example.com/amends/events"
	"example.com/amends/internal/core/resource"
	"example.com/amends/internal/core/rules"
	"example.com/amends/projector"
)

const (
	// browseBlocksMax is how many blocks of 512 events one page of intents may search.
	browseBlocksMax = 128
	// browseIntentsMax is how many that ended at another time it may pass over.
	browseIntentsMax = 10_000
	// browseSessionsMax is how many sessions one page of them may look at.
	browseSessionsMax = 50_000
	rowOpsMax         = 4
)

var intentStates = slices.Concat(intentOnlyStates, []string{client.StateProposed, client.StateUnknown, client.StateCompensated})

// IntentStates returns the states by which intents can be filtered.
func IntentStates() []string { return slices.Clone(intentStates) }

func overview(r *request, _ struct{}) (reply *client.Overview, err error) {
	err = r.view(func(v *projector.View) error {
		reply = &client.Overview{Tenant: v.Tenant().Name, Name: r.by.Name, Role: r.by.Role, Position: v.Position(), Halts: r.halts(v)}
		reply.Attention = attentionTotal(v)
		return nil
	})
	return reply, err
}

// listIntents has as its cursor the newest position that the next page may hold.
func listIntents(r *request, q client.IntentsRequest) (*client.IntentsReply, error) {
	from, limit, err := positionPage(q.After, q.Limit)
	if err == nil && q.State != "" {
		err = oneOf("state", q.State, intentStates...)
	}
	if err = cmp.Or(err, label("session", q.Session, nameBytesMax), label("agent", q.Agent, nameBytesMax),
		label("requester", q.Requester, requesterBytesMax), label("subject", q.Subject, subjectBytesMax), label("op", q.Op, nameBytesMax)); err != nil {
		return nil, err
	}
	filter := projector.Filter{
		Session: q.Session, Agent: q.Agent, Requester: q.Requester, State: q.State, Op: q.Op, From: from, Since: ledgerTime(q.Since), Until: ledgerTime(q.Until),
	}
	ended := projector.Filter{Since: ledgerTime(q.EndedSince), Until: ledgerTime(q.EndedUntil)}
	rows, passed := newPage[client.IntentRow](limit), 0
	err = r.view(func(v *projector.View) error {
		filter.Subject = r.subjectRef(v, q.Subject)
		if some, err := narrowToEnded(v, &filter, ended); !some {
			return err
		}
		rest, err := v.Browse(filter, browseBlocksMax, func(in *rules.Intent) bool {
			cursor := strconv.FormatUint(in.Position-1, 10)
			if ended == (projector.Filter{}) || in.Final() && ended.Includes(in.EndedAt) {
				return rows.add(cursor, func() client.IntentRow { return r.intentRow(v, in) })
			}
			if passed++; passed == browseIntentsMax {
				rows.next = cursor
			}
			return passed < browseIntentsMax
		})
		if rest != 0 {
			rows.next = strconv.FormatUint(rest, 10)
		}
		return err
	})
	return &client.IntentsReply{Intents: rows.rows, Next: rows.next}, err
}

// narrowToEnded keeps a filter to the time in which the intents that ended in a period were proposed. It reports whether there may be any.
func narrowToEnded(v *projector.View, f *projector.Filter, ended projector.Filter) (some bool, err error) {
	if ended.Until != 0 {
		f.Until = min(cmp.Or(f.Until, ended.Until), ended.Until)
	}
	if ended.Since == 0 {
		return true, nil
	}
	const grain = events.Time(projector.OutcomesGrain)
	counts, err := v.Outcomes(ended.Since, min(cmp.Or(ended.Until, math.MaxInt64), math.MaxInt64-grain)+grain-1)
	f.Since = max(f.Since, counts.Earliest)
	return counts.Earliest != 0 && err == nil, err
}

func (r *request) intentRow(v *projector.View, in *rules.Intent) client.IntentRow {
	row := client.IntentRow{
		ID: in.ID, State: in.State(), Key: in.Key, Note: clip(in.Note, rowTextBytesMax), Actor: in.Actor,
		Session: in.Session, Agent: in.Agent, Requester: in.Requester, Subjects: wireSubjects(in.Subjects), Ops: []string{}, Args: []json.RawMessage{}, StepsTotal: in.Steps,
		Undo: in.Undo != nil, Undone: len(in.UndoneBy) > 0, ProposedAt: in.ProposedAt.Std(), EndedAt: in.EndedAt.Std(),
	}
	for n := 1; n <= min(in.Steps, rowOpsMax); n++ {
		if call := ownCall(v.Step(in, n)); call.Op != "" {
			row.Ops, row.Args = append(row.Ops, call.Op), append(row.Args, r.publicWithin(call.Args, rowArgsBytesMax))
		}
	}
	if u := in.Undo; u != nil {
		row.Restore, row.Forced = u.Savepoint != "", u.OnConflict == rules.OnConflictForce
	}
	why := cmp.Or(in.Refusal, in.Failed, in.Cause, in.Stop)
	if in.Stuck != nil {
		why = &in.Stuck.Cause
	}
	if why != nil {
		row.Why = &client.Failure{Code: clip(why.Code, nameBytesMax), Message: clip(why.Message, rowTextBytesMax), Rule: why.Rule, Step: why.Step}
	}
	return row
}

func listSessions(r *request, q client.SessionsRequest) (*client.SessionsReply, error) {
	limit, err := pageLimit(q.Limit)
	if err = cmp.Or(err, label("after", q.After, nameBytesMax), label("agent", q.Agent, nameBytesMax),
		label("requester", q.Requester, requesterBytesMax), label("subject", q.Subject, subjectBytesMax)); err != nil {
		return nil, err
	}
	rows, now, looked := newPage[client.SessionRow](limit), events.At(time.Now()), 0
	times := projector.Filter{Since: ledgerTime(q.Since), Until: ledgerTime(q.Until)}
	visit := func(s *rules.Session) bool {
		o := s.Opened
		if q.Agent != "" && q.Agent != o.Agent || q.Requester != "" && q.Requester != o.Requester || !times.Includes(s.OpenedAt) {
			if looked++; looked == browseSessionsMax {
				rows.next = o.Session
			}
			return looked < browseSessionsMax && s.OpenedAt.Add(time.Minute) >= times.Since // an id is made a moment before its session opens
		}
		return rows.add(o.Session, func() client.SessionRow {
			return client.SessionRow{
				Session: o.Session, Agent: o.Agent, AgentVersion: o.AgentVersion, Requester: o.Requester, Subjects: wireSubjects(o.Subjects),
				State: sessionState(s, now), OpenedAt: s.OpenedAt.Std(), Expires: o.Expires.Std(),
			}
		})
	}
	err = r.view(func(v *projector.View) error {
		if q.Subject == "" {
			return v.NewestSessions(q.After, visit)
		}
		ids, err := v.SessionsAbout(r.subjectRef(v, q.Subject))
		for _, id := range ids {
			if s := v.Session(id); s != nil && (q.After == "" || id < q.After) && !visit(s) {
				break
			}
		}
		return err
	})
	return &client.SessionsReply{Sessions: rows.rows, Next: rows.next}, err
}

// listResources seeks once for each name, however much lies below it.
func listResources(r *request, q client.ResourcesRequest) (*client.ResourcesReply, error) {
	limit, err := pageLimit(q.Limit)
	if err = cmp.Or(err, label("under", q.Under, resource.BytesMax)); err != nil {
		return nil, err
	}
	under, after := strings.TrimRight(q.Under, "/"), storedCursor(q.After)
	rows := newPage[string](limit)
	err = r.view(func(v *projector.View) error {
		prefixes := v.Spellings(under)
		for i := 0; under != "" && i < len(prefixes); i++ {
			prefixes[i] += "/"
		}
		if after != "" && !slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(after, prefix) }) {
			return badCursor()
		}
		for _, prefix := range prefixes {
			for from := max(prefix, pastResource(after)); rows.next == ""; {
				name, err := v.ResourceFrom(from)
				rest, below := strings.CutPrefix(name, prefix)
				if err != nil {
					return err
				} else if name == "" || !below {
					break
				}
				if segment, _, deeper := strings.Cut(rest, "/"); deeper {
					name = prefix + segment + "/"
				}
				if from = pastResource(name); v.Listed(name) {
					rows.add(wireCursor(name), func() string { return v.Open(name) })
				}
			}
		}
		return nil
	})
	return &client.ResourcesReply{Resources: rows.rows, Next: rows.next}, err
}

// pastResource returns a text that sorts after all that a listed name stands
// for, and before any other name. Names are UTF-8 without the lowest control characters.
func pastResource(name string) string {
	if strings.HasSuffix(name, "/") {
		return name + "\xff"
	}
	return name + "\x01"
}

func listChanges(r *request, q client.HistoryRequest) (*client.HistoryReply, error) {
	name := strings.TrimRight(q.Resource, "/")
	before, limit, err := positionPage(q.After, q.Limit)
	if err = cmp.Or(required("resource", name, resource.BytesMax), err); err != nil {
		return nil, err
	}
	rows := newPage[client.HistoryRow](limit)
	err = r.view(func(v *projector.View) error {
		return v.WritesBefore(name, before, func(w projector.Write) bool {
			in, _ := v.Find(events.StepID{Intent: w.Intent, Step: w.Step})
			return !in.Final() || rows.add(strconv.FormatUint(w.Position, 10), func() client.HistoryRow { return r.historyRow(v, in, w) })
		})
	})
	return &client.HistoryReply{Rows: rows.rows, Next: rows.next}, err
}
