/** What is sent for a caller's request. */

import type { PlanStep, PublishRequest, Schemas } from "./types.js";

/** A deep copy, so that a repeat is the same request whatever the caller does with its own. */
export function messageOf(request: PublishRequest): Schemas["PublishRequest"] {
  const { wait: _wait, patience: _patience, payload, ...rest }: Schemas["PublishRequest"] = request;
  if (rest.validateOnly) throw new TypeError("validateOnly gives no transaction");
  const message = structuredClone(rest);
  if (payload === undefined) return message;
  return { ...message, payload: typeof payload === "string" ? payload : JSON.stringify(payload, finite) };
}

export function stepOf(step: PublishRequest | PlanStep): Schemas["PlanStep"] {
  return "request" in step ? { ...step, request: messageOf(step.request) } : { request: messageOf(step) };
}

/** `JSON.stringify` would publish null in its place. */
function finite(key: string, value: unknown): unknown {
  if (typeof value === "number" && !Number.isFinite(value)) {
    throw new TypeError(`the payload's ${key} is ${value}, which JSON cannot hold`);
  }
  return value;
}
