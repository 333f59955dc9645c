package catalog_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"example.com/amends/internal/test/expect"
)

// A keyword that constrains nothing sends all arguments to the validator, whose verdict must be the same.
func TestPlainArgumentsGetTheValidatorsVerdict(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	valid := 0
	for range 60 {
		property := func() string {
			return pick("{type: string}", "{type: integer}", "{type: number, description: x}", "{type: boolean}", "{}", "{type: [string, integer]}", "{type: integer, minimum: 2}")
		}
		body := fmt.Sprintf("required: [%s], properties: {a: %s, b: %s}%s", pick("", "a", "a, b"), property(), property(), pick("", ", additionalProperties: false", ", additionalProperties: {type: string}"))
		plain, full := withInput(t, "{"+body+"}"), withInput(t, "{minProperties: 0, "+body+"}")
		for range 300 {
			var members []string
			for range random.IntN(4) {
				members = append(members, pick(`"a":`, `"b" : `, `"a":`, `"b":`, `"c":`, `"\u0061":`)+
					pick(`"x"`, `1`, `-3`, `1.0`, `1.5`, `1e2`, `1e9999`, `true`, `false`, `null`, `[]`, `01`, `tru`, "\"\xff\"", `"\ud800"`, strings.Repeat("9", 1001)))
			}
			args := []byte(pick("{", " {") + strings.Join(members, ",") + pick("}", "}", "}", "} ", "}}", ""))
			err := full.Validate(args, nil)
			if expect.Same(t, fmt.Sprint(body, string(args), plain.Validate(args, nil)), fmt.Sprint(body, string(args), err)); err == nil && len(members) > 0 {
				valid++
			}
		}
	}
	expect.Same(t, valid > 200, true)
}
