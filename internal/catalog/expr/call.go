package expr

import (
	"fmt"
	"strings"

	"cel.dev/cel-go/common/functions"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/interpreter"

	"example.com/amends/internal/base/userjson"
)

// A node is one part of a planned program.
type node = interpreter.InterpretableV2

// A standIn takes the place of a node of CEL's own.
type standIn struct {
	id   int64
	exec func(*interpreter.ExecutionFrame) ref.Val
}

func (n *standIn) ID() int64                                      { return n.id }
func (n *standIn) Exec(frame *interpreter.ExecutionFrame) ref.Val { return n.exec(frame) }
func (n *standIn) Eval(vars interpreter.Activation) ref.Val {
	return interpreter.EvalActivation(vars, n.exec)
}

// decorator puts every loop and every call under the run's control.
func (d *dialect) decorator(loopCosts map[int64]int) interpreter.InterpretableDecoratorV2 {
	return func(n node) (node, error) {
		if cost, ok := loopCosts[n.ID()]; ok {
			return &standIn{n.ID(), func(frame *interpreter.ExecutionFrame) ref.Val {
				runOf(frame).charge(cost)
				return n.Exec(frame)
			}}, nil
		}
		switch planned := n.(type) {
		case interpreter.InterpretableCall:
			return d.planCall(planned)
		case interpreter.InterpretableConstructor:
			if planned.Type() == types.MapType {
				return &standIn{n.ID(), func(frame *interpreter.ExecutionFrame) ref.Val {
					value := n.Exec(frame)
					if m, ok := value.(traits.Mapper); ok {
						return runOf(frame).sorted(m)
					}
					return value
				}}, nil
			}
		}
		return n, nil
	}
}

// A call is a function applied to arguments.
type call struct {
	function, overload string
	binding            *functions.Overload // nil for a method of its first argument
	args               []node
}

func (d *dialect) planCall(planned interpreter.InterpretableCall) (node, error) {
	c := &call{planned.Function(), planned.OverloadID(), d.bindings[planned.OverloadID()], planned.Args()}
	if c.binding == nil {
		c.binding = d.bindings[c.function]
	}
	switch {
	case strings.HasPrefix(c.function, "yaml."): // These round numbers, and their cost has no bound.
		return nil, fmt.Errorf("%s is not available", spell(c.function))
	case c.function == "or" || c.function == "orValue" || c.binding != nil && c.binding.NonStrict:
		return planned, nil // They decide for themselves which arguments to evaluate.
	}
	return &standIn{planned.ID(), c.exec}, nil
}

func (c *call) exec(frame *interpreter.ExecutionFrame) ref.Val {
	args := make([]ref.Val, len(c.args))
	for i, arg := range c.args {
		if args[i] = arg.Exec(frame); types.IsError(args[i]) {
			return args[i]
		}
	}
	r := runOf(frame)
	r.ignoreCase(c.function, args)
	result := c.exactly(r, args)
	if result == nil {
		result = c.compute(r, args)
	}
	if failure, ok := result.(*types.Err); ok {
		r.charge(failureCost)
		return explainCall(c.function, args, failure)
	}
	return result
}

// exactly answers the calls that need a number's digits, and returns nil for the rest.
func (c *call) exactly(r *run, args []ref.Val) ref.Val {
	switch c.function {
	case operators.Equals:
		return r.equal(args[0], args[1])
	case operators.NotEquals:
		same := r.equal(args[0], args[1])
		if truth, ok := same.(types.Bool); ok {
			return !truth
		}
		return same
	case operators.In:
		if l, ok := args[1].(traits.Lister); ok {
			return r.contains(l, args[0])
		}
	case operators.Less, operators.LessEquals, operators.Greater, operators.GreaterEquals:
		if order, ok := compareExactly(operand(args[0]), operand(args[1])); ok {
			return c.invoke([]ref.Val{types.Int(order), types.IntZero})
		}
	case "string":
		if n, ok := args[0].(*number); ok {
			r.charge(len(n.raw) / copyBytesPerUnit)
			return types.String(n.raw)
		}
	case "json", "json.parse":
		return r.parseJSON(args[0])
	case "json.encode":
		text, err := appendJSON(nil, args[0])
		if err != nil {
			return types.WrapErr(err)
		}
		r.charge(len(text) / parseBytesPerUnit)
		return types.String(text)
	}
	return nil
}

func (r *run) parseJSON(value ref.Val) ref.Val {
	text, ok := value.(types.String)
	if !ok {
		return types.NoSuchOverloadErr()
	}
	r.charge(len(text) / parseBytesPerUnit)
	raw := []byte(text)
	if userjson.Check(raw) != nil {
		return problemf("json() was given text that is not one JSON value, with unique keys and at most %d levels", userjson.DepthMax)
	}
	return r.fromJSON(raw)
}

// compute readies the arguments, charges for the call, and only then makes it.
func (c *call) compute(r *run, args []ref.Val) ref.Val {
	costBefore := r.cost
	for i, arg := range args {
		switch c.function {
		case "dyn", "type", "optional.of", "hasValue", "value", "first", "last", "optional.unwrap", "unwrapOpt":
			// These only hand values on.
		case operators.Add, operators.In, "size", "slice", "reverse", "flatten", "optional.ofNonZeroValue":
			args[i] = operand(arg) // These do not look at a list's elements.
		case "@sortByAssociatedKeys":
			if i > 0 {
				args[i] = r.plain(arg)
			}
		default:
			if textBytes(arg) == 0 {
				args[i] = r.plain(arg)
			}
		}
		if types.IsError(args[i]) {
			return args[i]
		}
	}
	r.chargeCall(c.function, args, r.cost-costBefore)
	return c.invoke(args)
}

func (c *call) invoke(args []ref.Val) ref.Val {
	if b := c.binding; b != nil && (b.OperandTrait == 0 || args[0].Type().HasTrait(b.OperandTrait)) {
		switch {
		case len(args) == 1 && b.Unary != nil:
			return b.Unary(args[0])
		case len(args) == 2 && b.Binary != nil:
			return b.Binary(args[0], args[1])
		case b.Function != nil:
			return b.Function(args...)
		}
	}
	if receiver, ok := args[0].(traits.Receiver); ok {
		return receiver.Receive(c.function, c.overload, args[1:])
	}
	return types.NoSuchOverloadErr()
}
