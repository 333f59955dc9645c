package e2e

import (
	"testing"

	"example.com/amends/client"
	"example.com/amends/internal/test/rig"
)

func TestARuleHoldsForEverySpellingOfAPath(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{Authority: rig.Everything + `policy:
  rules:
    - {name: named, ops: [site.write], deny: "args.path == 'Makefile' || args.path in ['caf\u00e9']"}
    - {name: parts, ops: [site.write], deny: "args.path.startsWith('Private/') || args.path.split('/').last().value() == '.env'"}
    - {name: pattern, ops: [site.write], ask: "args.path.matches('^bin/.*[.]sh$')"}
    - {name: content, ops: [site.write], deny: "args.content.contains('TODO')"}
    - {name: folder, ops: [site.mkdir], deny: "args.path.startsWith('Private/')"}
  budgets:
    - {name: once, ops: [site.write], key: args.path, limit: 1}
`})
	a := r.Agent()
	for _, path := range []string{"./Makefile", "makefile", "CAFE\u0301", "./private//a", "app/.ENV", "app/.env/"} {
		equal(t, "the refusal of "+path, a.Do(client.StateRefused, write(path, "x")).Refusal.Code, "authority")
	}
	a.Do(client.StateRefused, rig.Step("site.mkdir", `{"path":"Private/"}`))
	a.Do(client.StateAwaitingApproval, write("./BIN/run.SH", "x"))
	equal(t, "what the folder holds", len(r.Site()), 0)

	a.Do(client.StateCommitted, write("Privately", "todo"))
	equal(t, "the refusal of a second write", a.Do(client.StateRefused, write("./Privately", "x")).Refusal.Code, "budget")
}
