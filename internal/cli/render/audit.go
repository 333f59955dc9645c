package render

import (
	"cmp"
	"encoding/csv"
	"strconv"
	"strings"
	"time"

	"example.com/amends/client"
	"example.com/amends/internal/core/rules"
)

// Log prints one page of the audit record as a table.
func (p Printer) Log(rows []client.LogRow, first bool) {
	var table [][]string
	if first {
		table = append(table, []string{"PROPOSED", "INTENT", "STEP", "OP", "STATE", "INTENT STATE", "AGENT", "REQUESTER", "SESSION", "ARGS", "DETAIL"})
	}
	for _, r := range rows {
		detail := cmp.Or(failure(cmp.Or(r.Error, r.Refusal)), strings.Join(r.Resources, " "))
		table = append(table, []string{
			when(r.ProposedAt), cmp.Or(r.Intent, "-"), cmp.Or(number(r.Step), "-"), cmp.Or(r.Op, r.Verb), r.State,
			cmp.Or(r.IntentState, "-"), agentOf(r.Actor, r.Agent), cmp.Or(r.Requester, "-"), cmp.Or(r.Session, "-"), cmp.Or(mainArgs(r.Args), "-"), brief(detail),
		})
	}
	p.table(table)
}

// LogCSV prints one page of the audit record as CSV.
func (p Printer) LogCSV(rows []client.LogRow, first bool) {
	out := csv.NewWriter(p.To)
	defer out.Flush()
	write := func(r client.LogRow, pick func(column) string) {
		var cells []string
		for _, c := range logColumns(r) {
			cells = append(cells, pick(c))
		}
		_ = out.Write(cells) // p.To keeps the error
	}
	if first {
		write(client.LogRow{}, func(c column) string { return c.name })
	}
	for _, r := range rows {
		write(r, func(c column) string { return cell(c.value) })
	}
}

type column struct{ name, value string }

func logColumns(r client.LogRow) []column {
	why := cmp.Or(r.Error, r.Refusal, &client.Failure{})
	position := strconv.FormatUint(r.Position, 10)
	return []column{
		{"position", position}, {"intent", r.Intent}, {"key", r.Key}, {"note", r.Note}, {"step", number(r.Step)},
		{"op", r.Op}, {"verb", r.Verb}, {"state", r.State}, {"intent_state", r.IntentState}, {"class", r.Class},
		{"args", string(JSON(r.Args))}, {"resources", strings.Join(r.Resources, " ")},
		{"code", why.Code}, {"rule", why.Rule}, {"message", why.Message},
		{"undoes", stepID(r.Undoes)}, {"undone_by", stepID(r.UndoneBy)},
		{"actor", r.Actor}, {"session", r.Session}, {"requester", r.Requester}, {"agent", r.Agent}, {"agent_version", r.AgentVersion},
		{"policy_version", r.PolicyVersion}, {"grant_hash", r.GrantHash}, {"plan_hash", r.PlanHash},
		{"approver", r.Approver}, {"waiver", r.Waiver},
		{"proposed_at", stamp(r.ProposedAt)}, {"authorized_at", stamp(r.AuthorizedAt)}, {"approved_at", stamp(r.ApprovedAt)},
		{"executed_at", stamp(r.ExecutedAt)}, {"compensated_at", stamp(r.CompensatedAt)},
	}
}

// cell keeps a spreadsheet from taking text for a formula.
func cell(text string) string {
	text = Text(text)
	if strings.IndexAny(strings.TrimSpace(text), "=+-@＝＋－＠") == 0 {
		return "'" + text
	}
	return text
}

func number(n int) string {
	if n == 0 {
		return ""
	}
	return strconv.Itoa(n)
}

func stamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339Nano)
}

func stepID(id *client.StepID) string {
	if id == nil {
		return ""
	}
	return id.Intent + "/" + strconv.Itoa(id.Step)
}

// History prints one page of changes.
func (p Printer) History(rows []client.HistoryRow, _ bool) {
	for _, r := range rows {
		who, state := rules.ActorInWords(r.Actor), r.State
		if r.Agent != "" {
			who = r.Agent + " for " + r.Requester
		}
		if r.UndoneBy != nil {
			state += " by " + r.UndoneBy.Intent
		}
		p.Line("%s  %s  %s by %s, step %d of %s (%s)", when(r.Time), r.Resource, r.Op, who, r.Step, r.Intent, state)
		if len(r.From)+len(r.To) > 0 {
			p.diff("  ", r.From, r.To, brief)
		}
	}
}

// Records prints one page of a collection.
func (p Printer) Records(records []client.Record, _ bool) {
	var table [][]string
	for _, r := range records {
		table = append(table, []string{r.ID, brief(string(r.Value))})
	}
	p.table(table)
}

// Savepoints prints one page of savepoints.
func (p Printer) Savepoints(savepoints []client.Savepoint, first bool) {
	var table [][]string
	if first {
		table = append(table, []string{"NAME", "POSITION", "TIME", "BY"})
	}
	for _, s := range savepoints {
		table = append(table, []string{s.Name, strconv.FormatUint(s.Position, 10), when(s.Time), cmp.Or(join(" for ", s.Agent, s.Requester), rules.ActorInWords(s.By))})
	}
	p.table(table)
}

// Erasure prints what an erase has destroyed, and what it has not.
func (p Printer) Erasure(r *client.EraseReply) {
	if r.Erased {
		p.Line("session %s is closed, and its secret and private values are erased", r.Session)
	} else {
		p.Line("nothing was erased: session %s stored no secret or private value. It is closed", r.Session)
	}
	table := [][]string{{"OP", "VALUES ERASED", "VALUES KEPT"}}
	for _, op := range r.Ops {
		table = append(table, []string{op.Op, strconv.Itoa(op.Erased), strconv.Itoa(op.Kept)})
	}
	if len(r.Ops) > 0 {
		p.table(table)
	}
	p.Line("what remains:")
	for _, remains := range r.Remains {
		p.Line("  %s", remains)
	}
}

// SubjectErasure prints what the erasure of a person came to.
func (p Printer) SubjectErasure(r *client.EraseSubjectReply) {
	if r.Erased {
		p.Line("the subject is erased from %s and %s, and is now known only as %s", Count(r.Intents, "intent"), Count(len(r.Sessions), "session"), r.Ref)
	} else {
		p.Line("nothing was erased: the ledger has no such subject. Either the id is spelt otherwise, or it was erased before")
	}
	if r.Mentions > 0 {
		p.Line("also erased: %s of the id, in steps, params and texts that had no subject", Count(r.Mentions, "mention"))
	}
	p.Line("what remains:")
	for _, remains := range r.Remains {
		p.Line("  %s", remains)
	}
}
