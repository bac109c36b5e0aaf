export { Client, type Options, type PlanOptions } from "./client.js";
export type { ConnectionOptions } from "./connection.js";
export { NoAnswer, OutcomeError, PlanStopped, PubtxError } from "./errors.js";
export type * from "./types.js";
export type { FileOptions, Source } from "./upload.js";
