/** Names for the types that are generated from the OpenAPI file. */

import type { components } from "./openapi.js";

export type Schemas = components["schemas"];
export type Transaction = Schemas["Transaction"];
export type File = Required<Schemas["File"]>;
export type ErrorReason = NonNullable<Schemas["Error"]["error"]["reason"]>;

/** A `payload` that is a string is JSON text. */
export type PublishRequest = Omit<Schemas["PublishRequest"], "wait" | "patience" | "validateOnly">;
export type PlanStep = Omit<Schemas["PlanStep"], "request"> & { request: PublishRequest };

/** An entry into a held or final state. */
export type OutcomeEvent = Required<Schemas["WatchOutcomesResponse"]>;
