// Runs the saga workload as open intents. Each line on stdin is a saga's steps,
// and its answer has the outcome and the calls that were made.
import { createInterface } from "node:readline";
import { Amends, Rejected, receiptOf } from "../../../../sdk/typescript/dist/index.js";

const amends = await Amends.connect({ url: process.argv[2], token: process.env.OPERATOR_TOKEN });
const made = new Map();
const step = amends.tool({
  name: "work.step",
  resources: ({ id, op }) => [`sagas/${id}/${op}`],
  run: ({ id, op, fail }) => {
    made.get(id).push(op);
    if (fail) throw new Rejected("step refused");
    return {};
  },
  undo: ({ args }) => void made.get(args.id).push(-args.op),
  retry: "safe",
});

async function saga(steps) {
  const id = steps[0].ID;
  made.set(id, []);
  const state = await amends
    .transaction({ key: id }, async () => {
      for (const { Op, Fail } of steps) await step({ id, op: Op, fail: Fail });
      return "committed";
    })
    .catch((error) => receiptOf(error)?.state ?? String(error));
  console.log(JSON.stringify({ id, state, ops: made.get(id) }));
  made.delete(id);
}

for await (const line of createInterface({ input: process.stdin })) void saga(JSON.parse(line));
await amends.close();
