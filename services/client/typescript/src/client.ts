import { CALL_SLACK_MS, Connection, type ConnectionOptions } from "./connection.js";
import { isTransient, NoAnswer, OutcomeError, PlanStopped } from "./errors.js";
import { messageOf, stepOf } from "./requests.js";
import { type Options, repeat, sleep } from "./retry.js";
import type { File, OutcomeEvent, PlanStep, PublishRequest, Schemas, Transaction } from "./types.js";
import { type FileOptions, type Source, upload } from "./upload.js";

export type { Options };
export type PlanOptions = Options &
  Pick<Schemas["ApplyPlanRequest"], "amend" | "prune" | "keep" | "allowPast">;
type Standing = Schemas["WaitTransactionsResponse"];

/** Of one call, so that a dead replica is noticed. */
const LONGEST_WAIT_MS = 20_000;
/** Of the call that records, which has to be repeated until it has answered. */
const FIRST_WAIT_MS = 250;
/** That fits a Duration, as infinity does not. */
const LONGEST_PATIENCE_MS = 1e12;
/** Pruning a long plan is many writes. */
const PLAN_SLACK_MS = 300_000;
const BETWEEN_WATCHES_MS = 1000;

/** Repeats each call safely through restarts and overload. There is nothing to close. */
export class Client {
  readonly #connection: Connection;

  /** `address` is the server's `http_listen`, as host:port or a URL. */
  constructor(address: string, options: ConnectionOptions = {}) {
    this.#connection = new Connection(address, options);
  }

  /** Returns the transaction only if it is published. Any other outcome throws an `OutcomeError`. */
  async ensurePublished(request: PublishRequest, options: Options = {}): Promise<Transaction> {
    const transaction = await this.publish(request, options);
    if (transaction.outcome !== "OUTCOME_PUBLISHED") throw new OutcomeError(transaction);
    return transaction;
  }

  /** Waits until the server says that it is at rest, or the patience ends. */
  async publish(request: PublishRequest, options: Options = {}): Promise<Transaction> {
    const sent = messageOf(request);
    const { transactions } = await this.#untilAtRest(options, async (times) => {
      const answer = await this.#connection.call("Publish", { ...sent, ...times }, limits(options));
      return { ...answer, transactions: [present(answer.transaction)] };
    });
    return present(transactions[0]);
  }

  /** Records all or none, and waits as `publish` does. The transactions are in the requests' order. */
  async publishBatch(requests: readonly PublishRequest[], options: Options = {}): Promise<Transaction[]> {
    const sent = { requests: requests.map(messageOf) };
    const { transactions } = await this.#untilAtRest(options, async (times) => {
      const answer = await this.#connection.call("BatchPublish", { ...sent, ...times }, limits(options));
      return { ...answer, transactions: answer.responses.map((each) => present(each.transaction)) };
    });
    return transactions;
  }

  /** Makes what is recorded agree with the steps, and waits as `publish` does. Or throws `PlanStopped`. */
  async applyPlan(
    plan: string,
    steps: readonly (PublishRequest | PlanStep)[],
    options: PlanOptions = {},
  ): Promise<Schemas["ApplyPlanResponse"]> {
    const { amend = false, prune = false, keep = false, allowPast = false } = options;
    const sent = { plan, steps: steps.map(stepOf), amend, prune, keep, allowPast };
    const { transactions, ...applied } = await this.#untilAtRest(options, async (times) => {
      const answer = await this.#connection.call(
        "ApplyPlan",
        { ...sent, ...times },
        limits(options, PLAN_SLACK_MS),
      );
      if (answer.stopped) throw new PlanStopped(answer);
      return { ...answer, transactions: answer.steps.flatMap((step) => step.transaction ?? []) };
    });
    for (const step of applied.steps) {
      if (step.transaction) step.transaction = present(transactions.shift());
    }
    return applied;
  }

  /** What is recorded is followed by id: a ledger that has lost it would take a repeat for new. */
  #untilAtRest<T extends Standing>(options: Options, submit: (times: Times) => Promise<T>): Promise<T> {
    let recorded: T | undefined;
    const call = async (leftMs: number): Promise<T> => {
      if (!recorded) {
        recorded = await submit(timesOf(leftMs, FIRST_WAIT_MS));
        return recorded;
      }
      const publishTransactionIds = recorded.transactions.map((each) => each.publishTransactionId);
      const sent = { publishTransactionIds, ...timesOf(leftMs, LONGEST_WAIT_MS) };
      const timeoutMs = Math.min(leftMs, LONGEST_WAIT_MS) + CALL_SLACK_MS;
      return {
        ...recorded,
        ...(await this.#connection.call("WaitTransactions", sent, limits(options, timeoutMs))),
      };
    };
    return repeat(call, options, (answer) => answer.atRest || !answer.transactions.length);
  }

  /** Stores a file, for a request's `files`. A stream is tried only once. */
  upload(source: Source, options: FileOptions = {}): Promise<File> {
    return upload(this.#connection, source, options);
  }

  /** Each entry into a held or final state after `cursor`, or from the oldest. Each break has the patience. */
  async *outcomes(cursor?: string | null, options: Options = {}): AsyncGenerator<OutcomeEvent, void> {
    let position = cursor ?? "";
    const connect = async () => {
      const sent = { cursor: position, fromStart: !position };
      const stream = this.#connection.stream("WatchOutcomes", sent, limits(options));
      // The first message comes at once, and has only a cursor.
      position = present((await stream.next()).value ?? undefined).cursor;
      return stream;
    };
    for (;;) {
      const stream = await repeat(connect, options);
      try {
        for await (const each of stream) {
          position = each.cursor;
          if (each.transaction) yield each as OutcomeEvent;
        }
      } catch (error) {
        if (!isTransient(error)) throw error;
      }
      await sleep(BETWEEN_WATCHES_MS, options.signal);
    }
  }

  /** The transaction as it is now, by either id. */
  async get(
    key: { publishTransactionId: string } | { publishIntentId: string },
    options: Options = {},
  ): Promise<Transaction> {
    const answer = await repeat(() => this.#connection.call("GetTransaction", key, limits(options)), options);
    return present(answer.transaction);
  }

  /** Stops further sends. It never undoes an effect, so read the answer's `outcome`. */
  cancel(publishTransactionId: string, options: Options = {}): Promise<Schemas["CancelTransactionResponse"]> {
    const sent = { publishTransactionId };
    return repeat(() => this.#connection.call("CancelTransaction", sent, limits(options)), options);
  }
}

interface Times {
  wait: string;
  patience: string;
}

function timesOf(leftMs: number, longestWaitMs: number): Times {
  const duration = (atMost: number) => `${(Math.min(leftMs, atMost) / 1000).toFixed(3)}s`;
  return { wait: duration(longestWaitMs), patience: duration(LONGEST_PATIENCE_MS) };
}

function limits({ signal }: Options, timeoutMs = CALL_SLACK_MS) {
  return { signal, timeoutMs };
}

function present<T>(part: T | undefined): T {
  if (!part) throw new NoAnswer("the answer is incomplete");
  return part;
}
