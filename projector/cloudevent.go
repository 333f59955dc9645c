package projector

import (
	"fmt"
	"strconv"

	"example.com/amends/events"
	"example.com/amends/internal/userjson"
	"example.com/amends/streams"
)

// A cloudEvent is one message of the EVENTS stream, and one line of an export.
type cloudEvent struct {
	SpecVersion string      `json:"specversion"`
	ID          string      `json:"id"`
	Source      string      `json:"source"`
	Type        string      `json:"type"`
	Subject     string      `json:"subject,omitempty"`
	Time        events.Time `json:"time"`
	Kind        string      `json:"kind"`
	Actor       string      `json:"actor"`
	Cause       string      `json:"cause,omitempty"`
	Traceparent string      `json:"traceparent,omitempty"`
	Frame       string      `json:"frame"`
	FrameHash   string      `json:"framehash"`
	Omitted     string      `json:"omitted,omitempty"` // "values" or "data", if the message would be too large
	Data        events.Body `json:"data,omitempty"`
}

// Source names a ledger in its events.
func Source(tenant, ledger string) string { return "/amends/" + tenant + "/" + ledger }

// JSON returns an event as CloudEvents JSON. It may change e's body.
func JSON(source string, frame events.Head, e events.Event) ([]byte, error) {
	return userjson.Encode(envelope(source, frame, e))
}

func envelope(source string, frame events.Head, e events.Event) *cloudEvent {
	switch b := e.Body.(type) {
	case *events.TokenCreated:
		b.TokenHash = ""
	case *events.SessionOpened:
		b.TokenHash = ""
	}
	c := &cloudEvent{
		SpecVersion: "1.0", ID: strconv.FormatUint(e.Position, 10), Source: source, Type: e.Body.Kind(), Subject: e.Intent, Time: e.Time,
		Kind: e.Body.Kind(), Actor: e.Actor, Frame: strconv.FormatUint(frame.Seq, 10), FrameHash: frame.Hash, Data: e.Body,
		Traceparent: e.Traceparent,
	}
	if e.Cause != 0 {
		c.Cause = strconv.FormatUint(e.Cause, 10)
	}
	return c
}

// Message is JSON cut to fit the EVENTS stream: if need be, users' values give
// way to their sizes, and then the data altogether. The ledger has all of it.
func Message(source string, frame events.Head, e events.Event) ([]byte, error) {
	c := envelope(source, frame, e)
	message, err := userjson.Encode(c)
	if err == nil && len(message) > streams.FeedMessageBytesMax {
		c.Omitted = "values"
		events.Walk(c.Data, func(p *events.Payload) {
			if p.Blob == nil {
				*p = events.Inline(fmt.Appendf(nil, `{"$omitted_bytes":%d}`, len(p.JSON)))
			}
		}, nil)
		message, err = userjson.Encode(c)
	}
	if err == nil && len(message) > streams.FeedMessageBytesMax {
		c.Omitted, c.Data = "data", nil
		message, err = userjson.Encode(c)
	}
	return message, err
}
