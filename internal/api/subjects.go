package api

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"strings"

	"example.com/amends/client"
	"example.com/amends/events"
	"example.com/amends/internal/core/rules"
	"example.com/amends/internal/ledger/vault"
	"example.com/amends/projector"
)

const subjectBytesMax = 4096

func eraseSubject(r *request, q client.EraseSubjectRequest) (*client.EraseSubjectReply, error) {
	if err := required("subject", strings.TrimSpace(q.Subject), subjectBytesMax); err != nil {
		return nil, err
	}
	for _, key := range q.Keys {
		if !events.IsSubjectRef(q.Subject) || !strings.HasPrefix(key, events.KeyPrefix) || events.IsSubjectRef(key) {
			return nil, invalid("field /keys: give the subject and the keys of one subject.erased event, or leave keys out")
		}
	}
	done, err := r.tenant.EraseSubject(r.ctx, r.by, q.Subject, q.Keys)
	for _, session := range done.Sessions {
		r.api.options.Revoked(r.tenant.Name(), session)
	}
	if err != nil {
		return nil, err
	}
	reply := &client.EraseSubjectReply{
		Erased: len(done.Refs) > 0, Sessions: append([]string{}, done.Sessions...), Mentions: done.Mentions, Unattributed: done.Unattributed,
	}
	err = r.view(func(v *projector.View) (err error) {
		for _, reply.Ref = range done.Refs {
			err = cmp.Or(err, v.Intents(projector.Filter{Subject: reply.Ref}, func(*rules.Intent) bool {
				reply.Intents++
				return true
			}))
		}
		reply.Remains = remainsOf(v, q.Subject, reply)
		return err
	})
	if err != nil {
		return nil, failure(codeUnsettled, "the subject's key is destroyed, but what that erased could not be counted")
	}
	return reply, nil
}

func remainsOf(v *projector.View, subject string, reply *client.EraseSubjectReply) (remains []string) {
	if !v.Current().HasSubjects {
		remains = append(remains, "all that is stored while the catalog names no subject, as it does not now")
	}
	if v.HasRow(rules.RequesterKey(subject)) {
		remains = append(remains, "the id itself, as a requester: a session was opened for it by an agent that does not name it as its subject")
	}
	_ = v.Savepoints(func(s *rules.Savepoint) bool { // a failure is the view's too
		if vault.Names(s.Name, subject) {
			remains = append(remains, fmt.Sprintf("the id itself, in the name of the savepoint at position %d, which no session about this person made", s.Position))
		}
		return true
	})
	if reply.Unattributed > 0 {
		remains = append(remains, fmt.Sprintf("%d steps, params and texts whose subject never became known, and in which the id was not found", reply.Unattributed))
	}
	remains = append(remains, "what steps with no subject, or another, hold of this person", "what the targets themselves hold")
	if reply.Erased {
		remains = append(remains, "all of it, in backups that were made before now")
	}
	return remains
}

func wireSubjects(subjects []events.Subject) (wired []client.Subject) {
	for _, s := range subjects {
		wired = append(wired, client.Subject(s))
	}
	return wired
}

// sealedCursor begins a cursor that holds a sealed name. A list goes on from there even if its subject is erased meanwhile.
const sealedCursor = "sealed:"

func wireCursor(stored string) string {
	if !strings.Contains(stored, events.SealedTextStart) {
		return stored
	}
	return sealedCursor + base64.RawURLEncoding.EncodeToString([]byte(stored))
}

func storedCursor(cursor string) string {
	encoded, ok := strings.CutPrefix(cursor, sealedCursor)
	if stored, _ := base64.RawURLEncoding.DecodeString(encoded); ok && strings.Contains(string(stored), events.SealedTextStart) {
		return string(stored)
	}
	return cursor
}
