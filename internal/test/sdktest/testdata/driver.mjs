// Does the actions that arrive on stdin, through the TypeScript SDK. ../driver_test.go has their form.
import { AsyncLocalStorage } from "node:async_hooks";
import { createInterface } from "node:readline";
import { Amends, AmendsError, isHeld, Rejected } from "../../../../sdk/typescript/dist/index.js";

const setup = JSON.parse(process.argv[2]);
const context = new AsyncLocalStorage();
const tools = {};
let amends;

const odd = {
  nan: () => Number.NaN,
  bytes: () => new Uint8Array(2),
  surrogate: () => "\ud800",
  function: () => odd.nan,
  huge: () => "x".repeat(9 << 20),
  deep: () => Array(100).fill().reduce((inner) => [inner], []),
  cycle: () => {
    const list = [];
    list.push(list);
    return list;
  },
};

async function shop(call) {
  const body = JSON.stringify({ ...call, context: context.getStore(), process: process.pid });
  const answer = await (await fetch(`${process.env.SHOP_URL}/call`, { method: "POST", body })).json();
  if (answer.block_ms) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, answer.block_ms);
  if (answer.call) await tools[answer.call]({ name: "inner", amount: 1 });
  if (answer.reject) throw new Rejected(answer.reject);
  if (answer.throw) throw new Error(answer.throw);
  return answer.odd ? { ...answer.result, value: odd[answer.odd]() } : answer.result;
}

function define({ name: tool, has, read_only, ...settings }) {
  const functions = {
    undo: ({ args, result, before }, { key }) => shop({ kind: "undo", tool, key, args, result: { id: result.id }, before }),
    read: (args) => shop({ kind: "read", tool, args }),
    lookup: (args, { key }) => shop({ kind: "lookup", tool, key, args }),
    failed: (error) => error.message === "declined",
  };
  tools[tool] = amends.tool({
    ...settings,
    ...Object.fromEntries(has.map((name) => [name, functions[name]])),
    name: `shop.${tool}`,
    input: { type: "object", required: ["name"], properties: { name: { type: "string" }, amount: { type: "integer" } } },
    readOnly: read_only,
    resources: (args) => [`things/${args.name}`],
    run: (args, { key }) => shop({ kind: "run", tool, key, args }),
  });
}

// `seen` keeps the outermost transaction, for its receipt.
async function act(action, seen) {
  if (action.call || action.op) {
    const { key, hold, optional } = action;
    const args = action.odd ? { ...action.args, value: odd[action.odd]() } : action.args;
    const result = await (action.op ? amends.call(action.op, args) : tools[action.call](args, { key, hold, optional }));
    return isHeld(result) && !action.peek ? "held" : result?.id;
  }
  if (action.block) {
    const { session, key, idle, on_failure: onFailure, on_approval: onApproval, traceparent } = action.block;
    const body = async (tx) => {
      seen.tx ??= tx;
      const values = [];
      for (const inner of action.do ?? []) values.push(await act(inner, seen));
      return values;
    };
    const host = session ? await amends.session(session) : amends;
    return context.run(context.getStore() ?? key, () => host.transaction({ key, idle, onFailure, onApproval, traceparent }, body));
  }
  if (action.together) return Promise.all(action.together.map((inner) => act(inner, seen)));
  if (action.try) return act(action.try, seen).catch((error) => describe(error).code);
  if (action.tell) return shop({ kind: "tell", args: { name: action.tell } }).then(() => null);
  if (action.undo) return void (seen.tx = { receipt: await amends.undo({ intent: action.undo }) });
  throw new Error(action.throw);
}

function describe(error) {
  return { code: error instanceof AmendsError ? error.code : "own", message: error.message };
}

async function answer(id, work) {
  const seen = {};
  const outcome = await work(seen).then(
    (value) => ({ value, receipt: seen.tx?.receipt }),
    (error) => ({ error: describe(error), receipt: error.receipt }),
  );
  console.log(JSON.stringify({ id, ...outcome }));
}

await answer(0, async () => {
  const { url, token, agent, patience_s } = setup;
  const patience = patience_s && `${patience_s}s`;
  amends = await (url ? Amends.connect({ url, token, agent, patience }) : Amends.start({ agent }));
  setup.tools.forEach(define);
  return "ready";
});
for await (const line of createInterface({ input: process.stdin })) {
  const action = JSON.parse(line);
  answer(action.id, (seen) => act(action, seen));
}
await amends?.close();
