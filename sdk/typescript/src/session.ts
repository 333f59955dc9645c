import { randomUUID } from "node:crypto";
import type { Authority } from "./authority.ts";
import { Block, type Transaction, type TransactionOptions } from "./block.ts";
import type { ReplyOf, RequestOf, SendOptions, Verb } from "./connection.ts";
import { currentBlock } from "./context.ts";
import { toMs } from "./duration.ts";
import { attachReceipt, misuse, tooLate, Unrecorded, withKey } from "./errors.ts";
import { toJson } from "./json.ts";
import { type CallOp, type FileOps, fileOps, type RecordOps, type RowOps, recordOps, rowOps } from "./ops.ts";
import type { Call } from "./step.ts";
import type { CallOptions } from "./tool.ts";

/** A verb of the API as a method. Its request and its reply have the API's field names. */
export type Method<V extends Verb> = (
  ...request: object extends RequestOf<V> ? [request?: RequestOf<V>] : [request: RequestOf<V>]
) => Promise<ReplyOf<V>>;

/** These get a random key if they have none, which makes them safe to send again. */
const KEYED: readonly Verb[] = ["submit", "begin", "add", "undo", "restore"];
/** These change nothing, or nothing more the second time. */
const REPEATABLE: readonly Verb[] = [
  ...(["show", "step", "commit", "cancel", "attention", "log", "history", "changes", "drift", "resources", "intents"] as const),
  ...(["sessions", "session.show", "savepoints", "capabilities", "status", "overview", "outcomes", "ids"] as const),
  ...(["records.get", "records.list", "earlier", "halt.preview"] as const),
];
const WAIT_DEFAULT = "30s";

/** Starts work in the transaction around it, if any. If a rollback cuts the work off, that is no unhandled rejection, which would end the program. */
function within<T>(work: (block: Block | undefined) => Promise<T>): Promise<T> {
  let block: Block | undefined;
  const result: Promise<T> = (async () => {
    block = currentBlock();
    return work(block);
  })().catch((error) => {
    if (block?.abandoned || block?.failed) result.catch(() => {});
    throw error;
  });
  return result;
}

/** Acts as one agent, for one requester. */
export class Session implements AsyncDisposable {
  readonly #authority: Authority;
  readonly #running = new Set<Promise<unknown>>();
  readonly #call: CallOp = (op, args, options) => this.call(op, args, options);
  readonly #closed: () => void;

  /** @internal */
  constructor(authority: Authority, closed: () => void = () => {}) {
    this.#authority = authority;
    this.#closed = closed;
  }

  /**
   * Runs a function whose tool calls land together or are all taken back. Returns what the function
   * returns once the intent has committed, and otherwise throws. One inside another joins it.
   */
  transaction<T>(fn: (tx: Transaction) => T | PromiseLike<T>): Promise<T>;
  transaction<T>(options: TransactionOptions, fn: (tx: Transaction) => T | PromiseLike<T>): Promise<T>;
  transaction<T>(...given: [(tx: Transaction) => T] | [TransactionOptions, (tx: Transaction) => T]): Promise<T> {
    const [options, fn] = given.length === 1 ? [{}, given[0]] : given;
    return within(async (outer) => {
      if (typeof fn !== "function")
        throw misuse("transaction takes a function, as in transaction({ key }, async () => { ... }).");
      if (outer && !outer.ended) return this.#checked(outer).join(options, fn);
      return this.#track(this.#transact(options, fn, outer));
    });
  }

  /** Calls any op, such as one from `amends.yaml`. Inside a transaction it is a step of that, and may give a `Held`. */
  call<Result = unknown>(op: string, args: object = {}, options: CallOptions = {}): Promise<Result> {
    const { key, hold, optional, literal } = options;
    return this.make({ op, args, key, hold, optional, literal }) as Promise<Result>;
  }

  /** The built-in record store. */
  readonly records: RecordOps & { list: Method<"records.list"> } = {
    ...recordOps(this.#call),
    list: this.method("records.list"),
  };

  /** The ops of a `files` target in `amends.yaml`. */
  files(target: string): FileOps {
    return fileOps(this.#call, target);
  }

  /** The ops of a `postgres` target in `amends.yaml`. */
  postgres(target: string): RowOps {
    return rowOps(this.#call, target);
  }

  readonly submit = this.method("submit");
  readonly show = this.method("show");
  readonly cancel = this.method("cancel");
  readonly undo = this.method("undo");
  readonly savepoint = this.method("savepoint");
  readonly savepoints = this.method("savepoints");
  readonly restore = this.method("restore");
  readonly halt = this.method("halt");
  readonly capabilities = this.method("capabilities");

  /** Sends any verb of the API. A receipt is returned whatever its state. */
  async request<V extends Verb>(verb: V, request: RequestOf<V>): Promise<ReplyOf<V>> {
    const fields = toJson(request, `the ${verb} request`, true) as { key?: string; wait?: string };
    if (KEYED.includes(verb)) fields.key ||= randomUUID();
    const once = !KEYED.includes(verb) && !REPEATABLE.includes(verb);
    const sent = this.send(verb, JSON.stringify(fields), { once, waitMs: toMs(fields.wait ?? WAIT_DEFAULT) });
    return this.#track(sent).catch((error) => Promise.reject(fields.key ? withKey(error, fields.key) : error));
  }

  /** Waits for its transactions and requests, and ends its authority unless one of its intents is unfinished. */
  async close(): Promise<void> {
    await this.finish();
    await this.#authority.close();
    this.#closed();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** @internal Returns the transaction that a call made now would join. */
  block(): Block | undefined {
    const block = currentBlock();
    return block && this.#checked(block);
  }

  /** @internal */
  make(call: Call): Promise<unknown> {
    return within((block) => (block ? this.#checked(block).start(call).result : this.#track(this.#alone(call))));
  }

  /** @internal */
  protected async finish(): Promise<void> {
    if (currentBlock()?.ended === false)
      throw misuse("close() was called inside a transaction, which it would wait for. Call it afterwards.");
    this.#authority.leaving = true;
    while (this.#running.size > 0) await Promise.allSettled(this.#running);
  }

  /** @internal */
  protected send<V extends Verb>(verb: V, body: string, options: SendOptions): Promise<ReplyOf<V>> {
    return this.#authority.send(verb, body, options);
  }

  /** @internal Reports whether its calls may be steps of a transaction that has some authority. */
  protected joins(authority: Authority): boolean {
    return authority === this.#authority;
  }

  protected method<V extends Verb>(verb: V): Method<V> {
    return (...[request = {}]) => this.request(verb, request as RequestOf<V>);
  }

  #checked(block: Block): Block {
    if (this.joins(block.authority)) return block;
    throw block.fail(
      misuse(
        "This call belongs to another session or another Amends than the transaction around it. Make it outside that transaction.",
      ),
    );
  }

  /** `earlier` is a transaction that started this code and has ended since. Its work may go on only if it committed. */
  async #transact<T>(options: TransactionOptions, fn: (tx: Transaction) => T, earlier: Block | undefined): Promise<T> {
    if (earlier && !(await earlier.committed)) throw tooLate("A nested transaction");
    return (await Block.begin(this.#authority, options)).run(fn);
  }

  async #alone(call: Call): Promise<unknown> {
    const block = await Block.begin(this.#authority, { key: call.key }, true);
    const step = await block.run(async () => {
      const step = block.start({ ...call, key: "call", optional: undefined });
      // A call that has taken effect commits, and only then says that it has no result.
      await step.result.catch((error) => error instanceof Unrecorded || Promise.reject(error));
      return step;
    });
    const { receipt } = block.tx;
    try {
      // It may have been held, and then has a result only now.
      return step.resultOf(receipt?.steps.findLast(({ key }) => key === "call"));
    } catch (error) {
      throw receipt ? attachReceipt(error, receipt) : error;
    }
  }

  #track<T>(work: Promise<T>): Promise<T> {
    this.#running.add(work);
    return work.finally(() => this.#running.delete(work));
  }
}
