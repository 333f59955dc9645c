package render

import (
	"cmp"
	"fmt"
	"strings"

	"example.com/amends/client"
	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/catalog/diag"
	"example.com/amends/internal/core/rules"
)

// How much of a step's arguments a row shows: in all, and of any one.
const (
	argsCharsMax = 60
	argCharsMax  = 28
)

// Intents prints one page of intents.
func (p Printer) Intents(rows []client.IntentRow, first bool) {
	var table [][]string
	if first {
		table = append(table, []string{"PROPOSED", "INTENT", "STATE", "AGENT", "REQUESTER", "SESSION", "SUBJECTS", "OPS", "DETAIL"})
	}
	for _, r := range rows {
		state, ops := r.State, strings.Join(r.Ops, " ")
		if r.Undone {
			state += ", then an undo"
		}
		if more := r.StepsTotal - len(r.Ops); more > 0 && ops != "" {
			ops += fmt.Sprintf(" and %d more", more)
		}
		table = append(table, []string{
			when(r.ProposedAt), r.ID, state, agentOf(r.Actor, r.Agent), cmp.Or(r.Requester, "-"), cmp.Or(r.Session, "-"),
			subjectsCell(r.Subjects), cmp.Or(ops, "-"), brief(cmp.Or(failure(r.Why), r.Note)),
		})
	}
	p.table(table)
}

// Sessions prints one page of sessions.
func (p Printer) Sessions(rows []client.SessionRow, first bool) {
	var table [][]string
	if first {
		table = append(table, []string{"OPENED", "SESSION", "STATE", "AGENT", "REQUESTER", "SUBJECTS", "EXPIRES"})
	}
	for _, r := range rows {
		table = append(table, []string{when(r.OpenedAt), r.Session, r.State, r.Agent, r.Requester, subjectsCell(r.Subjects), when(r.Expires)})
	}
	p.table(table)
}

// agentOf names the agent, or the person who acted in place of one.
func agentOf(actor, agent string) string {
	if strings.HasPrefix(actor, rules.RoleAgent+":") {
		return agent
	}
	return rules.ActorInWords(actor)
}

func subjectsCell(subjects []client.Subject) string {
	names := make([]string, len(subjects))
	for i, s := range subjects {
		names[i] = cmp.Or(s.ID, s.Ref)
	}
	return cmp.Or(brief(strings.Join(names, " ")), "-")
}

// mainArgs sums up a step's arguments as name=value. What is short says most about
// a step, so that comes first, and long texts, lists and objects get the room that is left.
func mainArgs(args []byte) string {
	if size, omitted := userjson.OmittedSize(args); omitted {
		return fmt.Sprintf("(%.20s bytes)", size)
	}
	members, ok := userjson.Members(args)
	if !ok {
		return argValue(args)
	}
	var short, long []string
	for _, m := range members {
		pair := argValue(userjson.String(m.Name)) + "=" + argValue(m.Value)
		if strings.HasSuffix(pair, "…") || m.Value[0] == '{' || m.Value[0] == '[' {
			long = append(long, pair)
		} else {
			short = append(short, pair)
		}
	}
	return diag.Clip(strings.Join(append(short, long...), " "), argsCharsMax)
}

// argValue leaves out the quotes of a text that is one plain word, and so cannot pass for another argument.
func argValue(value []byte) string {
	if text, ok := userjson.Text(value); ok && Word(text) == text && !strings.Contains(text, "=") {
		return diag.Clip(text, argCharsMax)
	}
	return diag.Clip(string(JSON(value)), argCharsMax)
}
