package e2e

import (
	"net/http"
	"strings"
	"testing"

	"example.com/amends/client"
	"example.com/amends/internal/test/rig"
)

const strongTags = `"v%d"`

func TestAConditionalWriteLosesNoOutsideWrite(t *testing.T) {
	t.Parallel()
	r, api := startItems(t, strongTags)
	a := r.Agent()

	api.outsiderBefore(1, "a", 0)
	a.Do(client.StateCompensated, setItem("a", "ours"), failing())
	api.holds(t, "theirs", "old")

	done := a.Do(client.StateCommitted, setItem("b", "ours"))
	api.outsiderBefore(1, "b", 0)
	stuck := r.Undo(client.StateStuck, client.UndoRequest{Intent: done.ID})
	api.holds(t, "theirs", "theirs")
	r.Resolve(client.StateCommitted, stuck.ID, "force")
	api.holds(t, "theirs", "old")

	api.with(func() { delete(api.values, "b") })
	api.outsiderBefore(1, "b", 0)
	a.Do(client.StateCompensated, rig.Step("items.create", `{"id":"b","value":"ours"}`), failing())
	api.holds(t, "theirs", "theirs")

	api.on(func(n int, _ *http.Request, _ *string) int { api.set("a", strings.Repeat("x", n)); return 0 })
	equal(t, "the cause", a.Do(client.StateAborted, setItem("a", "ours")).Cause.Code, "conflict")
}

func TestAWriteBeforeTheReadBackIsNotTakenForTheSteps(t *testing.T) {
	t.Parallel()
	r, api := startItems(t, strongTags)
	a := r.Agent()

	api.afterFirst(http.StatusNoContent, func() { api.set("a", "theirs") })
	done := a.Do(client.StateCommitted, setItem("a", "ours"))
	r.Undo(client.StateRefused, client.UndoRequest{Intent: done.ID})
	api.holds(t, "theirs", "old")

	api.with(func() { delete(api.values, "b") })
	api.afterFirst(http.StatusCreated, func() { api.set("b", "theirs") })
	stuck := a.Do(client.StateStuck, rig.Step("items.create", `{"id":"b","value":"ours"}`), failing())
	api.holds(t, "theirs", "theirs")
	r.Resolve(client.StatePartial, stuck.ID, "keep")

	// A tag that moves by itself is no conflict, and nor is a value that the target has rewritten.
	api.afterFirst(http.StatusNoContent, func() { api.versions["a"]++ })
	a.Do(client.StateCompensated, setItem("a", "ours"), failing())
	api.on(func(_ int, _ *http.Request, value *string) int { *value = strings.Trim(*value, "*"); return 0 })
	a.Do(client.StateCompensated, setItem("a", "*ours*"), failing())
	api.holds(t, "theirs", "theirs")
}

func TestTheRepeatOfAnUnknownAttemptLosesNoOutsideWrite(t *testing.T) {
	t.Parallel()
	for _, tag := range []string{strongTags, ""} {
		r, api := startItems(t, tag)
		a := r.Agent()
		awaitPerson := func(id string) {
			rig.Eventually(t, "the intent to need a person", func() bool {
				shown, err := r.Operator.Show(t.Context(), client.ShowRequest{Intent: id})
				return err == nil && shown.NeedsPerson
			})
		}

		// An undo would wait until the unanswered attempt has settled, and its dry run does not.
		conflicts := func(id string) int {
			plan, err := r.Operator.Undo(t.Context(), client.UndoRequest{Intent: id, DryRun: true})
			r.Check(err)
			return len(plan.Conflicts)
		}

		api.with(func() { api.set("c", "old") })
		api.afterFirst(http.StatusBadGateway, func() {})
		equal(t, "the conflicts with no outsider", conflicts(a.Do(client.StateCommitted, setItem("c", "ours")).ID), 0)

		api.afterFirst(http.StatusBadGateway, func() { api.set("a", "theirs") })
		id := a.Start(setItem("a", "ours"))
		awaitPerson(id)
		api.holds(t, "theirs", "old")
		r.Resolve(client.StateCommitted, id, "applied")
		equal(t, "the conflicts", conflicts(id), 1)
		if tag == "" {
			continue
		}

		// The first attempt is lost, and the outsider comes between the second and its read.
		api.on(func(n int, _ *http.Request, _ *string) int {
			if n == 1 {
				return http.StatusBadGateway
			}
			api.set("b", "theirs")
			return 0
		})
		awaitPerson(a.Start(setItem("b", "ours")))
		api.holds(t, "theirs", "theirs")
	}
}

func TestAStepThatHasNoInverseIsConditionalToo(t *testing.T) {
	t.Parallel()
	r, api := startItems(t, strongTags)
	asked := r.Agent().Do(client.StateAwaitingApproval, rig.Step("items.replace", `{"id":"a","value":"final"}`))
	api.outsiderBefore(1, "a", 0)
	r.Want(client.StateAwaitingApproval)(r.Operator.Approve(t.Context(), decision(asked)))
	api.holds(t, "theirs", "old")
}

func TestATargetThatRefusesConditionsIsStillWritten(t *testing.T) {
	t.Parallel()
	r, api := startItems(t, strongTags)
	a := r.Agent()
	for _, status := range []int{http.StatusBadRequest, http.StatusPreconditionFailed} {
		api.on(func(_ int, r *http.Request, _ *string) int {
			if r.Header.Get("If-Match") != "" {
				return status
			}
			return 0
		})
		done := a.Do(client.StateCommitted, setItem("a", "ours"))
		api.holds(t, "ours", "old")
		r.Undo(client.StateCommitted, client.UndoRequest{Intent: done.ID})
		api.holds(t, "old", "old")
	}
	api.on(nil)
	api.with(func() { api.tag = "W/" + strongTags })
	a.Do(client.StateCommitted, setItem("a", "ours"))
	api.with(func() { equal(t, "the writes under a weak tag", api.writes, 1) })
}

func TestAStepThatIsTriedAgainReadsAgain(t *testing.T) {
	t.Parallel()
	r, api := startItems(t, "")
	api.outsiderBefore(1, "a", http.StatusTooManyRequests)
	r.Agent().Do(client.StateCompensated, setItem("a", "ours"), failing())
	api.holds(t, "theirs", "old")
}

func TestAnApprovedStepThatCannotBeUndoneAsksAgainAfterAnOutsideWrite(t *testing.T) {
	t.Parallel()
	r, api := startItems(t, strongTags)
	asked := r.Agent().Do(client.StateAwaitingApproval, rig.Step("items.set_for_good", `{"id":"a","value":"final"}`))
	api.outsiderBefore(1, "a", 0)
	again := r.Want(client.StateAwaitingApproval)(r.Operator.Approve(t.Context(), decision(asked)))
	api.holds(t, "theirs", "old")
	r.Want(client.StateCommitted)(r.Operator.Approve(t.Context(), decision(again)))
	api.holds(t, "final", "old")
}

func TestEachCallOfAnInverseIsChecked(t *testing.T) {
	t.Parallel()
	r, api := startItems(t, "")
	done := r.Agent().Do(client.StateCommitted, rig.Step("items.set_pair", `{"value":"ours"}`))
	api.outsiderBefore(2, "b", http.StatusTooManyRequests)
	stuck := r.Undo(client.StateStuck, client.UndoRequest{Intent: done.ID, OnConflict: "keep"})
	api.holds(t, "old", "theirs")
	r.Resolve(client.StateCommitted, stuck.ID, "force")
	api.holds(t, "old", "old")

	// The undo's last call read only b.
	api.with(func() { api.set("a", "theirs") })
	r.Undo(client.StateRefused, client.UndoRequest{Intent: stuck.ID})
	api.holds(t, "theirs", "old")
	api.with(func() { api.set("a", "old") })
	r.Undo(client.StateCommitted, client.UndoRequest{Intent: stuck.ID})
	api.with(func() { equal(t, "a, redone", api.values["a"], "ours") })
}

func TestAWriteBetweenTheCallsOfAnInverseIsNotLost(t *testing.T) {
	t.Parallel()
	r, api := startItems(t, strongTags)
	undo := func(state string, status int, outsider func()) string {
		done := r.Agent().Do(client.StateCommitted, rig.Step("items.set_pair", `{"value":"ours"}`))
		api.afterFirst(status, outsider)
		return r.Undo(state, client.UndoRequest{Intent: done.ID}).ID
	}
	undo(client.StateCommitted, http.StatusNoContent, func() { api.versions["a"]++ })
	api.holds(t, "old", "old")

	stuck := undo(client.StateStuck, http.StatusNoContent, func() { api.set("a", "old"); api.set("b", "theirs") })
	api.holds(t, "old", "theirs")
	r.Resolve(client.StateCommitted, stuck, "force")
	api.holds(t, "old", "old")
}

func TestADroppedArgumentIsNoticed(t *testing.T) {
	t.Parallel()
	r, api := startItems(t, "")
	a := r.Agent()
	api.on(func(_ int, _ *http.Request, value *string) int {
		*value = strings.ToLower(strings.TrimSpace(*value))
		return 0
	})
	a.Do(client.StateCommitted, setItem("a", " OLD"), setItem("b", "NEW"))
	api.holds(t, "old", "new")

	api.on(func(_ int, _ *http.Request, value *string) int { *value = "old"; return 0 })
	dropped := a.Do(client.StateCompensated, setItem("a", "ours"), charge("c1", 5))
	contains(t, "the cause", dropped.Cause.Message, "/value")
	equal(t, "the charges", r.Journal(), nil)
}

func TestStepsWithoutResourcesTakeTurnsOnWhatTheyRead(t *testing.T) {
	t.Parallel()
	r, api := startItems(t, "")
	a := r.Agent()
	set := func(id, value string) client.Step {
		return rig.Step("items.set_unnamed", `{"id":%q,"value":%q}`, id, value)
	}
	first := a.Open(client.BeginRequest{})
	first.Add(client.StepApplied, set("a", "first"))
	second := a.Start(set("a", "second"))
	a.Do(client.StateCommitted, set("b", "unrelated"))
	api.holds(t, "first", "unrelated")
	first.Cancel(client.StateCompensated)
	r.Undo(client.StateCommitted, client.UndoRequest{Intent: r.Await(client.StateCommitted, second).ID})
	api.holds(t, "old", "unrelated")
}

func TestSpellingsOfOneNameShareALock(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	a := r.Agent()
	first := a.Open(client.BeginRequest{})
	first.Add(client.StepApplied, write("Docs/Caf\u00e9.txt", "first"))
	second := a.Start(write("docs/CAFE\u0301.txt", "second"))
	a.Do(client.StateCommitted, write("other.txt", "unrelated"))
	waiting, err := r.Operator.Show(t.Context(), client.ShowRequest{Intent: second})
	r.Check(err)
	equal(t, "whom it waits for", waiting.WaitsFor, first.ID)
	equal(t, "what the folder holds", len(r.Site()), 3)
	first.Cancel(client.StateCompensated)
	r.Await(client.StateCommitted, second)
}

func TestTheRepeatOfAPostLosesNoOutsideWrite(t *testing.T) {
	t.Parallel()
	for _, op := range []string{"items.post", "items.close"} {
		r, api := startItems(t, "")
		a := r.Agent()
		api.afterFirst(http.StatusBadGateway, func() {})
		a.Do(client.StateCommitted, rig.Step(op, `{"id":"b","value":"ours"}`))

		api.afterFirst(http.StatusBadGateway, func() { api.set("a", "theirs") })
		id := a.Start(rig.Step(op, `{"id":"a","value":"ours"}`))
		rig.Eventually(t, "the intent to need a person, or to end", func() bool {
			shown, err := r.Operator.Show(t.Context(), client.ShowRequest{Intent: id})
			return err == nil && (shown.NeedsPerson || shown.State == client.StateCommitted)
		})
		api.holds(t, "theirs", map[string]string{"items.post": "ours"}[op])
	}
}

func TestWritesThatDoNotSayWhatTheyChangeTakeTurns(t *testing.T) {
	t.Parallel()
	r, api := startItems(t, "")
	a := r.Agent()
	first := a.Open(client.BeginRequest{})
	first.Add(client.StepApplied, rig.Step("items.post_blind", `{"id":"a","value":"first"}`))
	second := a.Start(rig.Step("items.post_blind", `{"id":"a","value":"second"}`))
	a.Do(client.StateCommitted, setItem("b", "unrelated"))
	first.Cancel(client.StateCompensated)
	r.Await(client.StateCommitted, second)
	api.holds(t, "second", "unrelated")
}
