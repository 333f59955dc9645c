package api

import (
	"reflect"
	"slices"

	"example.com/amends/client"
	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/core/rules"
)

// The sizes of the largest requests.
const (
	BodyBytesMax      = 8<<20 + 512<<10 // of the verbs that carry users' values
	smallBodyBytesMax = 256 << 10       // of every other verb
)

// A Verb is one thing that a principal can ask for, the same at every endpoint.
type Verb struct {
	Name, Summary  string
	Roles          []string     // all that may use it
	Request, Reply reflect.Type // structs of the client package
	BodyBytesMax   int

	urgent bool // it stops or frees work, so it has a lane of its own
	handle func(r *request, body []byte) ([]byte, error)
}

// Allows reports whether a role may use the verb. An agent may still be kept
// to what is its own.
func (v *Verb) Allows(role string) bool { return slices.Contains(v.Roles, role) }

// Verbs returns the table.
func Verbs() []Verb { return slices.Clone(table) }

const (
	operator = rules.RoleOperator
	approver = rules.RoleApprover
	auditor  = rules.RoleAuditor
	host     = rules.RoleHost
	agent    = rules.RoleAgent
)

var table = []Verb{
	verb("token.create", "Create a token for a person or a program.", createToken, operator),
	verb("token.list", "List who has a token, or is signed in through the provider.", listTokens, operator, auditor),
	urgent(verb("token.revoke", "Revoke a token.", revokeToken, operator)),
	verb("session.open", "Fix an agent's grant and give it a token.", openSession, operator, host),
	urgent(verb("session.close", "End a session's authority.", closeSession, operator, host)),
	verb("session.show", "Show a session's grant, params and use of budgets.", showSession, operator, auditor, host, agent),
	verb("capabilities", "List the ops that a session may use, with their schemas.", listCapabilities, operator, agent),
	verb("erase", "Destroy the key of a session's sealed values.", erase, operator),
	verb("subject.erase", "Destroy the key of all that the ledger holds about a person.", eraseSubject, operator),

	large(receiptVerb("submit", "Propose an intent.", parseIntent, submit, agent)),
	receiptVerb("begin", "Open an intent that takes its steps one at a time.", parse, begin, agent),
	stepVerb("add", "Give an open intent its next step.", add),
	stepVerb("step", "Wait for a step that has been added.", awaitStep),
	large(receiptVerb("commit", "Run an open intent's held steps, and end it.", parse, commit, agent)),
	large(receiptVerb("show", "Show an intent's receipt and timeline.", parse, show, operator, approver, auditor, agent)),
	urgent(receiptVerb("cancel", "Stop an intent and unwind it.", parse, cancel, operator, agent)),
	receiptVerb("approve", "Let the plan that an intent waits with run.", parse, approve, operator, approver),
	urgent(receiptVerb("deny", "Refuse the plan that an intent waits with.", parse, deny, operator, approver)),
	urgent(large(receiptVerb("resolve", "Decide on an intent that is stuck or unknown.", parse, resolve, operator))),
	receiptVerb("dismiss", "Take an intent that has ended off the list of what needs attention.", parse, dismiss, operator),
	urgent(verb("attention", "List the intents that need attention.", attention, operator, approver)),

	large(verb("declare", "Record a process's tools, and connect it.", declare, operator, host)),
	verb("work", "Wait for tasks for a connected process.", work, operator, host),
	verb("extend", "Say that a process is still running some tasks.", extend, operator, host),
	large(verb("lend", "Let the server work in the transaction of a tool that has a database.", lend, operator, host)),
	large(verb("report", "Say what came of a task.", report, operator, host)),

	receiptVerb("undo", "Take back an intent, the last few, a session, or those that pass some filters.", parse, undo, operator, agent),
	verb("savepoint", "Name the present position.", createSavepoint, operator, agent),
	verb("savepoints", "List savepoints.", listSavepoints, operator, auditor, agent),
	receiptVerb("restore", "Undo all that ended after a savepoint.", parse, restore, operator, agent),

	urgent(verb("halt", "Stop new work in the tenant, an agent, a session or a target.", halt, operator, agent)),
	urgent(verb("halt.preview", "Count, for each agent, the intents that a halt would stop.", previewHalt, operator)),
	urgent(verb("resume", "Lift a halt.", resume, operator)),
	urgent(verb("status", "Sum up the tenant.", status, operator)),
	urgent(verb("overview", "Say who the caller is, what is halted, and how much waits for a person.", overview, operator, approver, auditor)),

	verb("log", "List every proposed action, refused ones too.", auditLog, operator, auditor),
	verb("history", "List the changes to a resource.", history, operator, auditor),
	verb("drift", "List the resources that no longer match the ledger.", drift, operator, auditor),
	verb("changes", "List the changes to exactly one resource, newest first.", listChanges, operator, auditor),
	verb("resources", "List one level of the resources that have a history.", listResources, operator, auditor),
	verb("intents", "List intents, newest first.", listIntents, operator, auditor),
	verb("earlier", "List the intents that came before one, about the same subjects.", listEarlier, operator, approver, auditor),
	verb("sessions", "List sessions, newest first.", listSessions, operator, auditor),
	verb("outcomes", "Count how intents have ended, over time.", countOutcomes, operator, auditor),
	verb("ids", "Find the ids that start or end in a given way.", findIDs, operator, approver, auditor, host, agent),
	verb("records.get", "Read a record, now or at a savepoint or position.", getRecord, operator, auditor),
	verb("records.list", "List a collection's records.", listRecords, operator, auditor),
}

var verbsByName, verbNames = func() (map[string]*Verb, []string) {
	byName, names := map[string]*Verb{}, []string{}
	for i := range table {
		byName[table[i].Name], names = &table[i], append(names, table[i].Name)
	}
	return byName, names
}()

func verb[Request, Reply any](name, summary string, answer func(*request, Request) (*Reply, error), roles ...string) Verb {
	ask := withWholeIDs(parse[Request])
	return Verb{
		Name: name, Summary: summary, Roles: roles, BodyBytesMax: smallBodyBytesMax,
		Request: reflect.TypeFor[Request](), Reply: reflect.TypeFor[Reply](),
		handle: func(r *request, body []byte) ([]byte, error) {
			asked, err := ask(r, body)
			if err != nil {
				return nil, err
			}
			reply, err := answer(r, asked)
			if err != nil {
				return nil, err
			}
			return userjson.Encode(reply)
		},
	}
}

// receiptVerb is for a verb whose answer is an intent.
func receiptVerb[Request any](name, summary string, read func([]byte) (Request, error),
	answer func(*request, Request) (outcome, error), roles ...string) Verb {
	ask := withWholeIDs(read)
	return Verb{
		Name: name, Summary: summary, Roles: roles, BodyBytesMax: smallBodyBytesMax,
		Request: reflect.TypeFor[Request](), Reply: reflect.TypeFor[client.Receipt](),
		handle: func(r *request, body []byte) ([]byte, error) {
			asked, err := ask(r, body)
			if err != nil {
				return nil, err
			}
			o, err := answer(r, asked)
			if err != nil || r.detached {
				return nil, err
			}
			return r.receipt(o)
		},
	}
}

func parse[Request any](body []byte) (asked Request, err error) {
	err = decode(body, &asked)
	return asked, err
}

func urgent(v Verb) Verb {
	v.urgent = true
	return v
}

func large(v Verb) Verb {
	v.BodyBytesMax = BodyBytesMax
	return v
}
