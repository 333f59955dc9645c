package sdktest

import (
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"example.com/amends/client"
	"example.com/amends/internal/test/expect"
	"example.com/amends/internal/test/rig"
)

// A setup is a driver's one argument. Without a URL, it starts a server.
type setup struct {
	URL       string  `json:"url,omitempty"`
	Token     string  `json:"token,omitempty"`
	Agent     string  `json:"agent,omitempty"`
	PatienceS float64 `json:"patience_s,omitempty"` // how long it looks for a server that is gone
	Tools     []tool  `json:"tools"`
}

// A tool is named shop.NAME, and takes a name, an amount and any value.
type tool struct {
	Name        string   `json:"name"`
	Description string   `json:"description,omitempty"`
	Has         []string `json:"has"` // of undo, read, lookup and failed
	ReadOnly    bool     `json:"read_only,omitempty"`
	Retry       string   `json:"retry,omitempty"`
	Secret      []string `json:"secret,omitempty"`
	Lease       string   `json:"lease,omitempty"`
	Settle      string   `json:"settle,omitempty"`
}

// tools returns one tool of each kind. A lease of "" is the default, which no scenario waits out.
func tools(lease string) []tool {
	all := []tool{
		{Name: "plain", Has: []string{"undo"}},
		{Name: "safe", Has: []string{"undo"}, Retry: "safe"},
		{Name: "found", Has: []string{"undo", "lookup"}},
		{Name: "seen", Has: []string{"undo", "read"}},
		{Name: "picky", Has: []string{"undo", "failed"}},
		{Name: "hidden", Has: []string{"undo"}, Secret: []string{"/result/id"}},
		{Name: "look", Has: []string{}, ReadOnly: true},
		{Name: "mail", Has: []string{}},
	}
	for i := range all {
		all[i].Lease, all[i].Settle = lease, "1s"
	}
	return all
}

// An action is something for a driver to do. Exactly one of the first group is set.
type action struct {
	Call     string          `json:"call,omitempty"` // a tool
	Op       string          `json:"op,omitempty"`   // any other op
	Block    *options        `json:"block,omitempty"`
	Together []action        `json:"together,omitempty"`
	Try      *action         `json:"try,omitempty"` // its value is the code of its error
	Throw    string          `json:"throw,omitempty"`
	Tell     string          `json:"tell,omitempty"` // a call to the shop that Amends knows nothing of
	Undo     string          `json:"undo,omitempty"` // an intent
	Args     json.RawMessage `json:"args,omitempty"`

	Odd      string   `json:"odd,omitempty"`  // one of the driver's odd values, for the call's value
	Peek     bool     `json:"peek,omitempty"` // read the result's id, even if the step is held
	Key      string   `json:"key,omitempty"`
	Hold     *bool    `json:"hold,omitempty"`
	Optional bool     `json:"optional,omitempty"`
	Do       []action `json:"do,omitempty"` // in the block, in order
}

type options struct {
	Key         string                     `json:"key,omitempty"`
	Idle        string                     `json:"idle,omitempty"`
	OnFailure   string                     `json:"on_failure,omitempty"`
	OnApproval  string                     `json:"on_approval,omitempty"`
	Traceparent string                     `json:"traceparent,omitempty"`
	Session     *client.OpenSessionRequest `json:"session,omitempty"`
}

func use(tool, name string) action { return useFor(tool, name, 1) }

func useFor(tool, name string, amount any) action {
	return action{Call: tool, Args: expect.Must(json.Marshal(map[string]any{"name": name, "amount": amount}))}
}

func block(key string, do ...action) action    { return blockWith(options{Key: key}, do...) }
func blockWith(o options, do ...action) action { return action{Block: &o, Do: do} }
func together(actions ...action) action        { return action{Together: actions} }
func try(a action) action                      { return action{Try: &a} }

var (
	throw    = action{Throw: "the model changed its mind"}
	askModel = action{Tell: "model"}
)

// An outcome is how an action ended. A call's value is its result's id, or "held".
type outcome struct {
	t       testing.TB
	ID      int
	Value   json.RawMessage
	Receipt *client.Receipt // of the outermost block, or the error's
	Error   *struct{ Code, Message string }
}

// codeOwn is a driver's code for an error that is not the SDK's.
const codeOwn = "own"

func (o outcome) state() string {
	if o.Receipt == nil {
		return ""
	}
	return o.Receipt.State
}

// gave wants a value. Strings are shown without their quotes.
func (o outcome) gave(want string) outcome {
	if o.t.Helper(); o.Error != nil {
		o.t.Fatalf("got the error %+v, want the value %s", *o.Error, want)
	}
	expect.Same(o.t, strings.NewReplacer(`"`, "", " ", "").Replace(string(o.Value)), want)
	return o
}

// threw wants an error, with a receipt in a state, whose message matches some patterns.
func (o outcome) threw(code, state string, patterns ...string) outcome {
	if o.t.Helper(); o.Error == nil || o.Error.Code != code || o.state() != state {
		o.t.Fatalf("got the value %.200s, the error %+v and the state %q; want the code %s and the state %q", o.Value, o.Error, o.state(), code, state)
	}
	for _, pattern := range patterns {
		expect.Matches(o.t, o.Error.Message, pattern)
	}
	return o
}

// A driver is a running program. It takes actions on stdin, does them at once, and closes the SDK when stdin ends.
type driver struct {
	t      testing.TB
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	stderr string
	exited chan struct{}

	mu      sync.Mutex
	waiting []chan outcome // by id; 0 is its start
}

func (w *world) start() *driver { return w.startWith(setup{Tools: tools("")}) }

// startBrief starts a driver whose death is noticed soon.
func (w *world) startBrief() *driver { return w.startWith(setup{Tools: tools("2s")}) }

func (w *world) startWith(s setup) *driver {
	w.t.Helper()
	d := w.launch(s)
	d.started().gave("ready")
	return d
}

func (w *world) launch(s setup) *driver {
	stderr := expect.Must(os.CreateTemp(w.dir, "stderr"))
	defer stderr.Close()
	cmd := w.command(append(slices.Clone(w.program), string(expect.Must(json.Marshal(s))))...)
	cmd.Stderr = stderr
	d := &driver{t: w.t, cmd: cmd, stdin: expect.Must(cmd.StdinPipe()), stderr: stderr.Name(), exited: make(chan struct{})}
	d.waiting = []chan outcome{make(chan outcome, 1)}
	lines := json.NewDecoder(expect.Must(cmd.StdoutPipe()))
	expect.OK(w.t, cmd.Start())
	go func() {
		defer close(d.exited)
		for {
			o := outcome{t: w.t}
			if lines.Decode(&o) != nil {
				break
			}
			d.mu.Lock()
			d.waiting[o.ID] <- o
			d.mu.Unlock()
		}
		_ = cmd.Wait() // close looks at how it ended
	}()
	w.t.Cleanup(func() {
		if d.kill(); w.t.Failed() && d.said() != "" {
			w.t.Logf("process %d said:\n%.3000s", d.pid(), d.said())
		}
	})
	return d
}

func (d *driver) pid() int { return d.cmd.Process.Pid }

// said returns its stderr.
func (d *driver) said() string { return string(expect.Must(os.ReadFile(d.stderr))) }

func (d *driver) started() outcome {
	d.t.Helper()
	return d.await(d.waiting[0])
}

// begin sends an action, and does not wait for it.
func (d *driver) begin(a action) <-chan outcome {
	d.mu.Lock()
	id, done := len(d.waiting), make(chan outcome, 1)
	d.waiting = append(d.waiting, done)
	d.mu.Unlock()
	_ = json.NewEncoder(d.stdin).Encode(struct { // whoever waits notices a driver that has ended
		ID int `json:"id"`
		action
	}{id, a})
	return done
}

// answer waits for an outcome, which is the zero one if the driver ends first.
func (d *driver) answer(done <-chan outcome) (o outcome) {
	select {
	case o = <-done:
		return o
	case <-d.exited:
		if len(done) == 0 {
			return o
		}
		return <-done
	}
}

func (d *driver) await(done <-chan outcome) outcome {
	d.t.Helper()
	answered := make(chan outcome, 1)
	go func() {
		answered <- d.answer(done)
	}()
	o := rig.Receive(d.t, answered, "the driver's answer")
	if o.t == nil {
		d.t.Fatalf("the driver ended with %s, and no answer", d.cmd.ProcessState)
	}
	return o
}

func (d *driver) do(a action) outcome {
	d.t.Helper()
	return d.await(d.begin(a))
}

// close wants the program to end by itself, and well.
func (d *driver) close() {
	d.t.Helper()
	expect.OK(d.t, d.stdin.Close())
	rig.Receive(d.t, d.exited, "the driver to end")
	if !d.cmd.ProcessState.Success() {
		d.t.Fatalf("the driver ended with %s", d.cmd.ProcessState)
	}
}

// kill is kill -9.
func (d *driver) kill() {
	_ = d.cmd.Process.Kill() // it may have ended already
	<-d.exited
}
