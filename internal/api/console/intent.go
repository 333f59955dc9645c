package console

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"

	"example.com/amends/client"
	"example.com/amends/events"
	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/cli/render"
	"example.com/amends/internal/core/rules"
	"example.com/amends/internal/target"
)

// An intent is a receipt, laid out for a page.
type intent struct {
	*client.Receipt
	Plan      []step
	Unwinding []step               // those that were, or could not be, taken back; newest first
	Lasting   []step               // those yet to run that cannot be undone
	ChangeSet []stepGroup          // of an open intent that waits for approval: the Plan, by what the answer means for each step
	Earlier   *client.EarlierReply // about its subjects; on a card only

	// What the visitor is asked.
	MayApprove             bool
	Halt                   *client.Halt // that covers it
	MayResolve, MayDismiss bool
	MayList                bool   // the intents about its subjects
	Back                   string // the page to return to
	Large                  bool   // it is decided on its own page, where all of it is shown
}

type stepGroup struct {
	Title string
	Steps []step
}

type step struct {
	client.StepReceipt
	Intent    string
	N         int
	Histories []string // the resources whose history the visitor may open
	Asks      []string // the rules that want it approved, and any other reasons
	Later     []field  // the arguments that will come from earlier results
	Diffs     []difference
	Grids     []grid  // in place of Diffs, on a database
	Prior     []field // what is at the target, if that cannot tell what the step will leave
	Kept      string  // why it was not taken back
	NoReturn  bool    // it is the point of no return
	Depends   bool    // the prior state will tell whether it can be undone
}

func (v *pageRequest) intent(r *client.Receipt) *intent {
	in := &intent{Receipt: r, Back: "/intents/" + r.ID, Halt: v.haltOver(r), MayList: v.Can("intents")}
	for i, receipt := range r.Steps {
		s := in.step(i+1, receipt)
		if s.Grids = v.gridsOf(r, i+1); s.Grids != nil {
			s.Diffs, s.Prior = nil, nil
		}
		if landed := s.State == client.StepApplied || s.State == client.StepCompensated; landed && s.Class != "read" && r.Final() && v.Can("changes") {
			s.Histories = s.Resources
		}
		in.Plan = append(in.Plan, s)
		if s.State == client.StepProposed && s.CannotUndo != "" {
			in.Lasting = append(in.Lasting, s)
		}
		begun := slices.ContainsFunc(s.Inverse, func(c client.Call) bool { return c.State != "" })
		if r.Undo == nil && (begun || s.State == client.StepCompensated || s.Kept != "") {
			in.Unwinding = append(in.Unwinding, s)
		}
	}
	slices.Reverse(in.Unwinding)
	if r.Approval != nil && r.Idle != nil {
		in.sortChangeSet()
	}
	if r.Approval != nil && r.State == client.StateAwaitingApproval && !r.DryRun {
		in.MayApprove = v.Can("approve")
	}
	in.MayResolve, in.MayDismiss = len(r.Ways) > 0 && v.Can("resolve"), r.Dismissable && v.Can("dismiss")
	return in
}

func (in *intent) sortChangeSet() {
	in.Lasting = nil
	for _, part := range render.ChangeSet(in.Receipt) {
		group := stepGroup{Title: part.Title}
		for _, n := range part.Steps {
			s := in.Plan[n-1]
			if group.Steps = append(group.Steps, s); part.Asked && s.CannotUndo != "" {
				in.Lasting = append(in.Lasting, s)
			}
		}
		in.ChangeSet = append(in.ChangeSet, group)
	}
}

func (in *intent) step(n int, receipt client.StepReceipt) step {
	s := step{StepReceipt: receipt, Intent: in.ID, N: n, NoReturn: n == in.NoReturn, Depends: receipt.CannotUndo != "" && len(receipt.Inverse) > 0}
	if s.Class == "irreversible" {
		s.CannotUndo = cmp.Or(s.CannotUndo, "It has no inverse.")
	}
	final := s.Attempts > 0
	if a := in.Approval; a != nil {
		if a.Step == n && len(a.Args) > 0 {
			s.Args, final = a.Args, true
		}
		for _, ask := range a.Asks {
			if ask.Step == n {
				why, own := rules.WhyAsked(ask.Rule)
				if own {
					why = ask.Rule
				}
				s.Asks = append(s.Asks, why)
			}
		}
	}
	for _, to := range slices.Sorted(maps.Keys(s.Bind)) {
		if !final {
			s.Later = append(s.Later, field{to, s.Bind[to]})
		}
	}
	if i := slices.IndexFunc(in.NotUndone, func(left client.NotUndone) bool { return left.Step == n }); i >= 0 {
		s.Kept = in.NotUndone[i].Reason
	}
	for _, c := range s.Changes {
		s.Diffs = append(s.Diffs, compare(c.Resource, c.Before, c.After))
	}
	if p := s.Preview; p != nil && len(s.Changes) == 0 && s.Kept == "" {
		s.addPreview(p)
	}
	return s
}

func (s *step) addPreview(p *client.Preview) {
	switch {
	case len(p.After) == 0: // not a deletion: the catalog does not say what a call leaves
		s.Prior = fieldsOf(p.Before)
	case s.Undoes != nil: // an object with a member for each resource
		left, _ := userjson.Members(p.Before)
		for _, m := range left {
			s.Diffs = append(s.Diffs, compare(m.Name, m.Value, userjson.At(p.After, userjson.Child("", m.Name))))
		}
	default:
		s.Diffs = []difference{compare("", p.Before, p.After)}
	}
}

// Question names what a person is asked, and changes whenever that does.
func (in *intent) Question() string {
	if in.MayApprove {
		return in.Approval.PlanHash
	}
	question := in.State
	for _, way := range in.Ways {
		question += " " + way.PlanHash
	}
	return question
}

// Sending reports whether an attempt is open. The intent then asks nothing, and may well ask the same again.
func (in *intent) Sending() bool {
	open := func(c client.Call) bool { return c.State == client.StepPrepared }
	return len(in.Resolutions) == 0 && (in.State == client.StateUnknown || slices.ContainsFunc(in.Steps, func(s client.StepReceipt) bool {
		return s.State == client.StepPrepared || slices.ContainsFunc(s.Inverse, open) || slices.ContainsFunc(s.Calls, open)
	}))
}

// NeedsCredential reports whether the intent waits because a target turned down its credential.
func (in *intent) NeedsCredential() bool {
	refused := func(c client.Call) bool { return c.Error != nil && c.Error.Code == target.CodeUnauthorized }
	return in.Stalled && slices.ContainsFunc(in.Steps, func(s client.StepReceipt) bool {
		return refused(client.Call{Error: s.Error}) || slices.ContainsFunc(s.Inverse, refused) || slices.ContainsFunc(s.Calls, refused)
	})
}

// Undoable reports whether the intent may have left something to take back. The preview tells for sure.
func (in *intent) Undoable() bool {
	return (in.State == client.StateCommitted || in.State == client.StatePartial) &&
		(in.StepsTotal > len(in.Steps) || slices.ContainsFunc(in.Steps, func(s client.StepReceipt) bool {
			return s.State == client.StepApplied && s.UndoneBy == nil && s.Class != "read" && (in.Undo != nil || len(in.UndoneBy) == 0 || s.Class != "irreversible")
		}))
}

// Cancellable reports whether a cancel would change the intent's course.
func (in *intent) Cancellable() bool {
	return !in.Final() && in.Cause == nil
}

// Kind is what to call the intent.
func (in *intent) Kind() string {
	switch {
	case in.Undo == nil:
		return "Intent"
	case in.Undo.Savepoint != "":
		return "Restore"
	}
	return "Undo"
}

// Forced reports whether it is an undo that was allowed to overwrite later changes.
func (in *intent) Forced() bool { return in.Undo != nil && in.Undo.OnConflict == rules.OnConflictForce }

// ForcedBy returns the events in which an operator resolved it by force.
func (in *intent) ForcedBy() []client.Moment {
	return slices.DeleteFunc(slices.Clone(in.Timeline), func(m client.Moment) bool {
		return m.Kind != new(events.IntentResolved).Kind() || !strings.HasPrefix(m.Note, "as force")
	})
}

// UndoSubject returns whom an undo by subject is about.
func (in *intent) UndoSubject() client.Subject {
	if i := slices.IndexFunc(in.Subjects, func(s client.Subject) bool { return s.Ref == in.Undo.Subject }); i >= 0 {
		return in.Subjects[i]
	}
	return client.Subject{Ref: in.Undo.Subject}
}

// A datedMoment has a Day if it is the first event of that day.
type datedMoment struct {
	client.Moment
	Day string
}

// Events is the timeline.
func (in *intent) Events() (dated []datedMoment) {
	last := ""
	for _, m := range in.Timeline {
		next := datedMoment{Moment: m}
		if day := m.Time.UTC().Format("2 January 2006"); day != last {
			next.Day, last = day, day
		}
		dated = append(dated, next)
	}
	return dated
}

// A doubt is a call whose outcome is unknown, with what to look for at its target.
type doubt struct {
	Step    int
	Op, Key string
}

// Doubts returns them all, inverses too.
func (in *intent) Doubts() (doubts []doubt) {
	for _, s := range in.Plan {
		calls := s.Calls
		if s.Undoes == nil {
			calls = append([]client.Call{{Op: s.Op, State: s.State, CallKey: s.CallKey}}, s.Inverse...)
		}
		for _, c := range calls {
			if c.State == client.StepUnknown || c.CallKey != "" {
				doubts = append(doubts, doubt{s.N, c.Op, c.CallKey})
			}
		}
	}
	return doubts
}

func (v *pageRequest) addEarlier(in *intent) (err error) {
	if len(in.Subjects) > 0 {
		in.Earlier, err = call[client.EarlierReply](v, "earlier", client.EarlierRequest{Intent: in.ID})
	}
	return err
}

// inboxBehind returns the page of the inbox from which this one was opened, or "".
func (v *pageRequest) inboxBehind() string {
	if back := v.Param("back"); back == "/inbox" || strings.HasPrefix(back, "/inbox?") {
		return back
	}
	return ""
}

func showIntent(v *pageRequest) error {
	r, err := call[client.Receipt](v, "show", client.ShowRequest{Intent: v.pathID(), Rows: v.rowsPage()})
	if err != nil || v.toWholeID(match{"intent", r.ID}) {
		return err
	}
	in, tab := v.intent(r), "intents"
	if back := v.inboxBehind(); back != "" {
		in.Back, tab = back, "inbox"
	}
	if in.MayApprove || in.MayResolve {
		if err := v.addEarlier(in); err != nil {
			return err
		}
	}
	return v.show(page{Title: in.Kind(), Tab: tab, Live: true, template: "intent", Data: in})
}

func showReceipt(v *pageRequest) error {
	raw, err := v.callRaw("show", client.ShowRequest{Intent: v.pathID()})
	if err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "application/json")
	v.w.WriteHeader(http.StatusOK)
	_, _ = v.w.Write(raw) // a browser that has gone can ask again
	return nil
}
