package process

import (
	"fmt"
	"strings"

	"example.com/amends/client"
	"example.com/amends/events"
	"example.com/amends/internal/core/rules"
	"example.com/amends/internal/target"
)

// attemptID names a run or an undo so that any epoch can tell which it is.
func attemptID(t client.Task, from target.Caller) string {
	return fmt.Sprintf("%s:%d:%d:%s:%d", from.Intent, from.Step, from.Inverse, t.Key, t.Attempt)
}

// AttemptOf returns the attempt that a task is, unless that is a read or a lookup.
func AttemptOf(task string) (a rules.Attempt, ok bool) {
	_, err := fmt.Sscanf(strings.ReplaceAll(task, ":", " "), "%s %d %d %s %d", &a.Intent, &a.Step, &a.Inverse, &a.Key, &a.Number)
	return a, err == nil
}

// OutcomeOf says what a report on a run or an undo proves.
func OutcomeOf(r client.Report) target.Outcome {
	switch r.Outcome {
	case client.OutcomeDone:
		return target.Outcome{Verdict: target.Applied, Result: r.Result}
	case client.OutcomeRejected:
		return target.Outcome{Verdict: target.Failed, Error: &events.Failure{Code: "rejected", Message: r.Error}}
	case client.OutcomeDeclined:
		return target.Outcome{Verdict: target.Later, Error: &events.Failure{Code: "declined", Message: "the process did not start it: " + r.Error}}
	}
	return target.Outcome{Ended: true, Error: &events.Failure{Code: target.CodeThrew, Message: r.Error}}
}

// Lost is the outcome of an attempt whose process has gone.
func Lost() target.Outcome {
	return target.Outcome{Error: &events.Failure{Code: "process_gone", Message: "its process went away before it had reported how the function ended"}}
}
