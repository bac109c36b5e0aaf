/** Every call is safe to repeat, so waiting and retrying are the same loop. */

import { setTimeout } from "node:timers/promises";
import { isTransient, PubtxError } from "./errors.js";

export interface Options {
  /** For how long to repeat the call and wait for its outcome. The default is a minute. */
  patienceMs?: number | undefined;
  /** Ends the call with the signal's reason. What is recorded goes on. */
  signal?: AbortSignal | undefined;
}

/** Calls with the milliseconds that are left, until an answer is done. Otherwise returns the latest one. */
export async function repeat<T>(
  call: (leftMs: number) => Promise<T>,
  { patienceMs = 60_000, signal }: Options,
  isDone: (answer: T) => boolean = () => true,
): Promise<T> {
  if (Number.isNaN(patienceMs)) throw new RangeError("patienceMs is not a number");
  const giveUp = performance.now() + patienceMs;
  const left = () => Math.max(giveUp - performance.now(), 0);
  let latest: T | undefined;
  for (let pause = 100; ; pause = Math.min(pause * 2, 2000)) {
    try {
      latest = await call(left());
      if (isDone(latest) || !left()) return latest;
    } catch (error) {
      signal?.throwIfAborted();
      if (!isTransient(error) || !left()) {
        // An intent that is known to be recorded goes on, whatever becomes of the wait for it.
        if (latest && error instanceof PubtxError && error.reason !== "TRANSACTION_FORGOTTEN") return latest;
        throw error;
      }
    }
    await sleep(Math.min(pause * (1 - Math.random() / 4), left()), signal);
  }
}

export async function sleep(ms: number, signal: AbortSignal | undefined): Promise<void> {
  await setTimeout(ms, undefined, { signal }).catch(() => signal?.throwIfAborted());
}
