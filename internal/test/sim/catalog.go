package sim

import (
	_ "embed"
	"errors"
	"strings"
	"sync"
	"time"

	"example.com/amends/internal/catalog"
	"example.com/amends/internal/config"
)

//go:embed catalog.yaml
var catalogText string

// What catalog.yaml says, for the world and the oracle, which do not read it.
const (
	timeout     = 2 * time.Second
	settle      = 3 * time.Second
	keyLifetime = 30 * time.Second
	spendMax    = 200 // cents, for each agent
	largeCents  = 80  // a charge above it needs approval
	pairOp      = "shop.charge_keyed"
	pairCents   = 60 // above it, that op needs two of bob, cy and di; the strict catalog leaves bob out
	mailsMax    = 2  // in any mailWindow
	mailWindow  = 60 * time.Second
	trusted     = "ann"                // the requester whose mails need no approval
	roundRule   = "round"              // denies by prior state
	unnamedOp   = "shop.set_unnamed"   // it has no resources
	withdrawnOp = "shop.charge_manual" // by the strict catalog
)

// An op is a capability as the world knows it.
type op struct {
	name    string
	sets    bool // it writes fields of an item; any other write to a target adds an entry
	guarded bool // it has reads
	ensured bool // it has a post-condition
	noticed bool // without one, its inverse says where its argument shows
	keyed   bool // the target answers a repeated key from memory
	asks    bool // it has a look-up
	aside   bool // it is not drawn for a menu, such as an inverse or the source of a bind
}

var ops = []op{
	{name: "shop.set", sets: true, guarded: true, ensured: true},
	{name: "shop.set_keyed", sets: true, guarded: true, noticed: true, keyed: true},
	{name: "shop.set_manual", sets: true, guarded: true, ensured: true},
	{name: "shop.set_lookup", sets: true, guarded: true, asks: true},
	{name: "shop.set_blind", sets: true, keyed: true},
	{name: unnamedOp, sets: true, guarded: true, noticed: true, aside: true},
	{name: "shop.set_when", sets: true, guarded: true},
	{name: "shop.set_linked", sets: true, guarded: true},
	{name: "shop.set_y", sets: true, guarded: true, ensured: true},
	{name: "shop.set_both", sets: true, guarded: true, ensured: true},
	{name: "shop.charge", asks: true},
	{name: "shop.charge_manual"},
	{name: "shop.charge_keyed", keyed: true, asks: true},
	{name: "shop.hold", keyed: true},
	{name: "mail.send"},
	{name: "mail.note", keyed: true},
	{name: "mail.post", asks: true},
	{name: "app.set", sets: true, guarded: true},
	{name: "app.book", asks: true},
	{name: "app.book_keyed", keyed: true},
	{name: "app.book_manual"},
	{name: "records.put"},
	{name: "records.patch"},
	{name: "records.create"},
	{name: "records.delete"},
	{name: "records.get"},
	{name: "shop.echo", aside: true},
	{name: "shop.refund", keyed: true, aside: true},
	{name: "shop.refund_lookup", asks: true, aside: true},
	{name: "shop.refund_manual", aside: true},
	{name: "shop.release", asks: true, aside: true},
	{name: "shop.rehold", keyed: true, aside: true},
	{name: "records.restore", aside: true},
	{name: "app.set.undo", sets: true, guarded: true, aside: true},
	{name: "app.book.undo", aside: true},
	{name: "app.book_keyed.undo", keyed: true, aside: true},
	{name: "app.book_manual.undo", aside: true},
}

func opNamed(name string) op {
	for _, o := range ops {
		if o.name == name {
			return o
		}
	}
	panic("sim: no op is named " + name)
}

func (o op) target() string { return o.name[:strings.IndexByte(o.name, '.')] }
func (o op) local() bool    { return o.target() == catalog.Records }
func (o op) hosted() bool   { return strings.HasPrefix(o.name, "app.") }
func (o op) charges() bool  { return strings.HasPrefix(o.name, "shop.charge") }
func (o op) pivots() bool   { return o.target() == "mail" && o.name != "mail.note" }
func (o op) reads() bool    { return o.name == "shop.echo" || o.name == "records.get" }
func (o op) adds() bool     { return !o.sets && !o.local() && o.name != "shop.echo" }

// catalogs returns the usual version and a stricter one, which withdraws one
// capability, redefines another, lowers a budget, drops an approver and adds a tripwire.
var catalogs = sync.OnceValue(func() [2]*catalog.Catalog { return versionsOf(catalogText) })

// catalogsWithSubjects returns the same, in which a step is about its item. For some ops that shows only in a read or a result.
var catalogsWithSubjects = sync.OnceValue(func() [2]*catalog.Catalog {
	return versionsOf(strings.NewReplacer(
		"x-set: &set\n", "x-set: &set\n  subject: args.item\n",
		"x-charge: &charge\n", "x-charge: &charge\n  subject: args.item\n",
		"  shop.echo:\n", "  shop.echo:\n    subject: result.item\n",
		"  shop.set_linked:\n", "  shop.set_linked:\n    subject: before.link.item\n",
		"\nagents:", "\ncollections: {r: {subject: /id}}\nagents:",
	).Replace(catalogText))
})

func versionsOf(usual string) (both [2]*catalog.Catalog) {
	strict := strings.NewReplacer(
		", "+withdrawnOp+"]", "]", "delay: 1s", "delay: 2s", "limit: 200", "limit: 120", "concurrency: 3", "concurrency: 1", "[bob, cy, di]", "[cy, di]",
	).Replace(usual) + "  tripwires: [{name: failing, \"on\": failures, count: 2, per: agent}]\n"
	for i, text := range []string{usual, strict} {
		parsed, err := config.Parse("catalog.yaml", []byte(text), func(string) (string, bool) { return "", false })
		declared, toolsErr := config.ParseTools(tools())
		if err = errors.Join(err, toolsErr); err == nil {
			both[i], err = parsed.WithTools(declared)
		}
		if err != nil {
			panic(err)
		}
	}
	return both
}
