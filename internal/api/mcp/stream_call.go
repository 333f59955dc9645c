package mcp

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"example.com/amends/internal/base/mcpwire"
	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/base/wait"
)

// roundWait is how long a call waits for its client to come back with input.
const roundWait = time.Hour

// A streamCall is a call of a tool on a stream. In the protocol without a handshake it may take several requests:
// one that is answered with a request for input is sent again with that input, and quotes the state that it was given.
type streamCall struct {
	*stream
	number    int
	request   *request
	name      string
	stateless bool
	hello     mcpwire.Hello
	offer     offer

	replying sync.Mutex
	latest   mcpwire.Message // its ID is nil while no request awaits an answer
	over     chan struct{}   // closed, while replying is held, when the last answer is ready
}

// call takes a call's turn, so that it keeps its place, and then answers it in the background.
func (s *stream) call(m mcpwire.Message) {
	if state := mcpwire.At(m.Params, "requestState"); isOwnName(state) {
		if s.takeAnswer(state, m) {
			return
		}
		m.Params = mcpwire.ObjectOf(m.Params).With("requestState", nil).With("inputResponses", nil).Bytes() // it is too late, and starts again
	}
	if s.expectsAny() && s.takeAnswer(sameCall(m.Params), m) {
		return
	}
	params := mcpwire.ObjectOf(m.Params)
	c := &streamCall{stream: s, name: mcpwire.Text(params.Get("name")), stateless: m.Version() != "", latest: m, over: make(chan struct{})}
	s.mu.Lock()
	s.lastCall++
	c.number, c.hello = s.lastCall, s.hello
	room := len(s.calls) < callsMax
	if room {
		s.calls[c.number] = c
	}
	s.mu.Unlock()
	if !room {
		s.write(mcpwire.Failure(m.ID, mcpwire.CodeInternal, "nothing was done: %d calls are under way, which is the limit", callsMax))
		return
	}
	c.request = s.requests.arrive("", m.ID)
	args, _ := mcpwire.Mend(params.Get("arguments"))
	if w := s.options.Wrapped; w != nil {
		args = []byte(w.Credentials.Replace(string(args)))
	}
	v := s.arrive(visit{Endpoint: s.Endpoint, request: c.request, call: c, silent: mcpwire.Text(mcpwire.At(c.hello.Client, "name")) == silentClient}, c.name)
	meta := func(name string) string { return mcpwire.Text(mcpwire.At(params.Get("_meta"), name)) }
	v.trace = traceIn(meta)
	s.working.Go(func() {
		defer context.AfterFunc(s.life, c.request.giveUp)() // the client has left
		result := v.callTool(c.name, args, meta(keyMeta))
		c.endOffer()
		c.replying.Lock()
		close(c.over)
		c.replying.Unlock()
		c.finish(result)
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.calls, c.number)
	})
}

// reply answers the request that awaits an answer, if one does and is still wanted.
func (c *streamCall) reply(m mcpwire.Message) {
	c.replying.Lock()
	m.ID, c.latest.ID = c.latest.ID, nil
	c.replying.Unlock()
	if m.ID != nil && c.request.reason.Load() == nil {
		c.write(m)
	}
}

func (c *streamCall) params() []byte {
	c.replying.Lock()
	defer c.replying.Unlock()
	return c.latest.Params
}

// round answers with a request for input, or with an error that has the
// client come back. It returns the params with which the client does so, or nil.
func (c *streamCall) round(response mcpwire.Message) []byte {
	name, state := sameCall(c.params()), mcpwire.At(response.Result, "requestState")
	if response.Error == nil {
		name = newName()
		response.Result = mcpwire.Set(response.Result, name, "requestState")
	}
	answer, forget := c.expect(name, c)
	defer forget()
	c.reply(response)
	select {
	case m := <-answer:
		return mcpwire.ObjectOf(m.Params).With("requestState", state).Bytes()
	case <-c.request.wanted.Done():
	case <-c.over:
	case <-time.After(roundWait):
	}
	return nil
}

// sameCall names a call by its tool and its arguments, which is all that tells its return after an error.
func sameCall(params []byte) []byte {
	args, _ := mcpwire.Mend(mcpwire.At(params, "arguments"))
	return userjson.String(mcpwire.ArgsDigest(args) + mcpwire.Text(mcpwire.At(params, "name")))
}

// resume has a call go on with the request that its client has come back with, and reports whether it still could.
func (c *streamCall) resume(m mcpwire.Message) bool {
	c.replying.Lock()
	defer c.replying.Unlock()
	if wait.Over(c.over) || c.request.wanted.Err() != nil {
		return false
	}
	c.requests.rename(m.ID, c.request)
	c.request.extend(c.options.Wait)
	c.latest = m
	return true
}

// finish answers with the endpoint's result. If that stands for the server's own response, it adds to the response.
func (c *streamCall) finish(own *sdk.CallToolResult) {
	var notes [][]byte
	var words []string
	for _, block := range own.Content {
		encoded, _ := block.MarshalJSON() // each is text, or has been parsed
		notes, words = append(notes, encoded), append(words, mcpwire.Text(mcpwire.At(encoded, "text")))
	}
	var result mcpwire.Object
	heard := c.offer.passed
	switch {
	case heard != nil && heard.Error != nil:
		fault := []byte(heard.Error)
		if len(words) > 0 {
			words = slices.Insert(words, 0, mcpwire.Text(mcpwire.At(fault, "message")))
			fault = mcpwire.Set(fault, userjson.String(strings.Join(words, "\n")), "message")
		}
		c.reply(mcpwire.Message{Error: fault})
		return
	case heard != nil:
		if result = mcpwire.ObjectOf(attributeInputs(heard.Result)); len(notes) > 0 {
			result = result.With("content", userjson.Array(append(mcpwire.Elements(result.Get("content")), notes...)...))
		}
	case mcpwire.At(c.params(), "task") != nil && c.options.Wrapped != nil: // the client can read only a task, or an error
		c.reply(mcpwire.Failure(nil, mcpwire.CodeInternal, "%s", strings.Join(words, "\n")))
		return
	default:
		result = c.plain(own, notes)
	}
	// Only the endpoint speaks under its own keys.
	meta := slices.DeleteFunc(mcpwire.ObjectOf(result.Get("_meta")), func(m userjson.Member) bool { return strings.HasPrefix(m.Name, metaPrefix) })
	if encoded, err := userjson.Encode(own.Meta); err == nil {
		for _, m := range mcpwire.ObjectOf(encoded) {
			meta = meta.With(m.Name, m.Value)
		}
	}
	if len(meta) > 0 {
		result = result.With("_meta", meta.Bytes())
	}
	c.reply(mcpwire.Message{Result: result.Bytes()})
}

// plain encodes a result of the endpoint's own making. The official clients hold a tool's
// structuredContent to its outputSchema even in an error, and accept none only in an error.
func (c *streamCall) plain(own *sdk.CallToolResult, content [][]byte) mcpwire.Object {
	result, isError := mcpwire.Object{}.With("content", userjson.Array(content...)), own.IsError
	if own.StructuredContent != nil {
		encoded, _ := userjson.Encode(own.StructuredContent) // it is JSON already
		result = result.With("structuredContent", encoded)
	}
	if c.listedAs(c.name).outputSchema && (isError || own.StructuredContent == nil) {
		result, isError = result.With("structuredContent", nil), true
	}
	if isError {
		result = result.With("isError", []byte("true"))
	}
	if c.stateless {
		result = result.With("resultType", []byte(`"complete"`))
	}
	return result
}
