package e2e

import (
	"encoding/json"
	"testing"

	"example.com/amends/client"
	"example.com/amends/internal/cli/demo/billing"
	"example.com/amends/internal/test/rig"
)

// A model's default is written to later records, and its enum is quoted to whoever misses it.
func TestAModelTakesNoSecret(t *testing.T) {
	t.Parallel()
	const secret = "4242-WVK27-4242"
	r := rig.Start(t, rig.Options{
		Authority: "agents:\n  default: {may: ['*'], secret: [/params/card]}\n",
		Billing: billing.Options{Capabilities: `records.put: {secret: [/args/value/card]}
records.define_model: {secret: [/args/fields/*/default]}
records.add_field: {secret: [/args/enum]}
`}})
	define := func(collection, definition string) client.Step {
		return rig.Step("records.define_model", `{"collection":%q,"fields":{"x":%s}}`, collection, definition)
	}
	add := func(collection, rest string) client.Step {
		return rig.Step("records.add_field", `{"collection":%q,"field":"y","type":"string",%s}`, collection, rest)
	}
	a, plain := r.Agent(), `{"type":"string"}`
	withParam := r.Open(client.OpenSessionRequest{Agent: "default", Requester: "staff", Params: json.RawMessage(`{"card":"` + secret + `"}`)})
	for collection, c := range map[string]struct {
		agent *rig.Agent
		steps []client.Step
	}{
		"default": {a, []client.Step{define("default", `{"type":"string","default":"`+secret+`"}`)}},
		"short":   {a, []client.Step{define("short", `{"type":"integer","default":7}`)}},
		"enum":    {a, []client.Step{define("enum", plain), add("enum", `"enum":["`+secret+`"]`)}},
		"copy":    {a, []client.Step{put("cards", "1", `{"card":"`+secret+`"}`), define("copy", plain), add("copy", `"default":"`+secret+`"`)}},
		"param":   {withParam, []client.Step{define("param", plain), add("param", `"default":"`+secret+`"`)}},
	} {
		receipt, err := c.agent.Submit(t.Context(), client.Intent{Steps: c.steps})
		if r.Check(err); receipt.Refusal == nil || receipt.Refusal.Rule != "secret-in-name" {
			t.Errorf("%s: the intent is %s, with the refusal %+v", collection, receipt.State, receipt.Refusal)
		}
		for _, value := range []string{`{}`, `{"y":"other"}`} {
			later, err := r.Agent().Submit(t.Context(), client.Intent{Steps: []client.Step{put(collection, "1", value)}})
			r.Check(err)
			shown, err := json.Marshal(later)
			r.Check(err)
			lacks(t, collection+": what a later writer is shown", string(shown), secret, `"x":7`)
		}
	}
	withParam.Do(client.StateCommitted, define("unmarked", plain), add("unmarked", `"default":"none"`))
	storedNowhere(r, secret)
}
