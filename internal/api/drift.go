package api

import (
	"encoding/base64"
	"strings"

	"example.com/amends/client"
)

// driftValueBytesMax is how much of a value one row shows.
const driftValueBytesMax = 16 << 10

func drift(r *request, q client.DriftRequest) (*client.DriftReply, error) {
	limit, err := pageLimit(q.Limit)
	if err != nil {
		return nil, err
	}
	prefix := strings.TrimRight(q.Resource, "/")
	after, err := base64.RawURLEncoding.DecodeString(q.After)
	if err != nil || len(after) > 0 && !strings.HasPrefix(string(after), prefix) {
		return nil, badCursor()
	}
	found, err := r.tenant.Drift(r.ctx, prefix, string(after), limit)
	if err != nil {
		return nil, err
	}
	reply := &client.DriftReply{Rows: []client.DriftRow{}, Compared: found.Compared, Busy: found.Busy, Next: base64.RawURLEncoding.EncodeToString([]byte(found.Next))}
	for _, d := range found.Differences {
		reply.Rows = append(reply.Rows, client.DriftRow{
			Resource: d.Resource, State: d.State, Field: d.Field, Note: clip(d.Note, 1<<10), Intent: d.Write.Intent, Step: d.Write.Step, Op: d.Op,
			Expected: r.publicWithin(d.After, driftValueBytesMax), Now: r.publicWithin(d.Now, driftValueBytesMax),
		})
	}
	return reply, nil
}
