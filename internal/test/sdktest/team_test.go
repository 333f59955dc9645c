package sdktest

import (
	"strings"
	"testing"

	"example.com/amends/internal/test/expect"
	"example.com/amends/internal/test/rig"
)

func TestABlockRunsUnderItsCallersTraceAndHearsOfAThresholdThatDoesNotHold(t *testing.T) {
	eachSDK(t, func(t *testing.T, w *world) {
		const trace = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
		w.configure("policy:\n  rules:\n    - {name: large, ops: [shop.mail, shop.plain], ask: args.amount > 100}\n")
		d, order := w.start(), block("order", use("plain", "a"))
		order.Block.Traceparent = trace
		d.do(order).gave("[a-1]")
		expect.Matches(t, w.amends("export"), `"intent.proposed".*"traceparent":"`+trace)
		rig.Eventually(t, "the rule to write", func() bool { return strings.Contains(d.said(), `{name: "large-only", ops: [shop.mail], waive: true}`) })
	})
}
