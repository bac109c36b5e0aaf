import type { ErrorReason, Schemas, Transaction } from "./types.js";

/** A call failed. It is always safe to repeat it under the same intent id. */
export class PubtxError extends Error {
  override readonly name: string = this.constructor.name;
  /** Set if pubtx refused the call, as is `code`, the number of its gRPC code. */
  readonly reason: ErrorReason | undefined;
  readonly code: number | undefined;
  readonly metadata: Record<string, string>;

  constructor(message: string, refusal: Partial<Schemas["Error"]["error"]> = {}, options?: ErrorOptions) {
    super(message, options);
    this.reason = refusal.reason;
    this.code = refusal.code;
    this.metadata = refusal.metadata ?? {};
  }
}

/** The network, a proxy or a deadline ended the call. It may be recorded. */
export class NoAnswer extends PubtxError {
  constructor(cause: unknown) {
    // `fetch` says only that it failed, and its own cause says why.
    const why = cause instanceof Error && cause.cause ? cause.cause : cause;
    super(`no answer from pubtx (${why}); the call may be recorded, so repeat it`, {}, { cause });
  }
}

/** From `ensurePublished`: the intent is recorded, and its outcome is not "published". */
export class OutcomeError extends PubtxError {
  constructor(readonly transaction: Transaction) {
    super(`${transaction.summary} ${transaction.nextStep}`);
  }
}

/** From `applyPlan`: nothing was changed. */
export class PlanStopped extends PubtxError {
  /** Each step that stops it, by name. */
  readonly problems: Record<string, Schemas["StepProblem"]>;

  constructor(readonly answer: Schemas["ApplyPlanResponse"]) {
    const steps = [...answer.steps, ...answer.droppedSteps];
    const problems = steps.flatMap(({ step, problem }) => (problem ? [[step, problem] as const] : []));
    const lines = problems.map(([step, problem]) => `${step}: ${problem.message}`);
    super(["the plan was not applied", ...lines].join("\n"));
    this.problems = Object.fromEntries(problems);
  }
}

const RESOURCE_EXHAUSTED = 8;
const UNAVAILABLE = 14;

export function isTransient(error: unknown): boolean {
  if (!(error instanceof PubtxError)) return false;
  const busy = error.code === UNAVAILABLE || error.code === RESOURCE_EXHAUSTED;
  const lasting = error.reason === "FILE_STORE_FULL" || error.reason === "QUOTA_EXCEEDED";
  return error instanceof NoAnswer || (busy && !lasting);
}
