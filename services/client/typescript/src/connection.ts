/** One attempt at a call of the HTTP API. */

import { NoAnswer, PubtxError } from "./errors.js";
import type { Schemas } from "./types.js";

export interface ConnectionOptions {
  token?: string | undefined;
  /** In place of the global one, as for a proxy or a CA of your own. */
  fetch?: typeof fetch | undefined;
}

type MethodOf<Name> = Name extends `${infer Method}Request` ? Method : never;
export type Method = MethodOf<keyof Schemas>;
export type Answer<M extends Method> = Schemas[`${M}Response` & keyof Schemas];

/** `timeoutMs` is for the first message. */
interface Limits {
  timeoutMs?: number;
  signal: AbortSignal | undefined;
}

/** What a call gets on top of its wait. */
export const CALL_SLACK_MS = 10_000;
const BYTES = "application/octet-stream";

export class Connection {
  readonly #base: string;
  readonly #headers: Record<string, string>;
  readonly #fetch: typeof fetch | undefined;

  constructor(address: string, options: ConnectionOptions) {
    const url = new URL(address.includes("://") ? address : `http://${address}`);
    if (!["http:", "https:"].includes(url.protocol) || url.username || url.password) {
      throw new TypeError("the address is not host:port, or an http or https URL with no user");
    }
    const token = options.token?.trim() ?? "";
    if (/[^ -~]/.test(token)) throw new TypeError("the token is not one line of printable ASCII");
    this.#base = `${url.origin}${url.pathname.replace(/\/$/, "")}/pubtx.v1.PublishService`;
    this.#headers = token ? { authorization: `Bearer ${token}` } : {};
    this.#fetch = options.fetch;
  }

  call<M extends Method>(method: M, request: Schemas[`${M}Request`], limits: Limits): Promise<Answer<M>> {
    return first(this.stream(method, request, limits));
  }

  stream<M extends Method>(
    method: M,
    request: Schemas[`${M}Request`],
    limits: Limits,
  ): AsyncGenerator<Answer<M>, void> {
    return this.#exchange(method, "application/json", JSON.stringify(request), limits);
  }

  upload(bytes: AsyncIterable<Uint8Array>, limits: Limits): Promise<Schemas["UploadFileResponse"]> {
    return first(this.#exchange("UploadFile", BYTES, bytes, limits));
  }

  /** Throws if the server refuses every upload of this caller's. No bytes have the digest, so nothing is stored. */
  async checkUploads(limits: Limits): Promise<void> {
    try {
      await first(this.#exchange(`UploadFile?digest=sha256:${"0".repeat(64)}`, BYTES, "", limits));
    } catch (error) {
      if (!(error instanceof PubtxError && error.reason === "INVALID_FIELD")) throw error;
    }
  }

  async *#exchange<T>(
    method: string,
    type: string,
    body: string | AsyncIterable<Uint8Array>,
    { timeoutMs, signal }: Limits,
  ): AsyncGenerator<T, void> {
    signal?.throwIfAborted();
    const call = new AbortController();
    const abort = () => call.abort(new Error("timed out"));
    const timer = timeoutMs === undefined ? undefined : setTimeout(abort, timeoutMs);
    signal?.addEventListener("abort", abort);
    try {
      const response = await (this.#fetch ?? fetch)(`${this.#base}/${method}`, {
        method: "POST",
        headers: { ...this.#headers, "content-type": type },
        body,
        duplex: "half",
        // With any other, `fetch` keeps a copy of the whole body.
        redirect: "error",
        signal: call.signal,
      });
      if (!response.ok) throw failureOf(response.status, await response.text());
      const isStream = response.headers.get("content-type")?.startsWith("application/x-ndjson");
      for await (const text of isStream && response.body ? lines(response.body) : [await response.text()]) {
        clearTimeout(timer);
        const message = JSON.parse(text);
        if (message.error) throw failureOf(response.status, text);
        yield message;
      }
    } catch (error) {
      signal?.throwIfAborted();
      throw error instanceof PubtxError ? error : new NoAnswer(error);
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener("abort", abort);
      call.abort();
    }
  }
}

async function first<T>(messages: AsyncIterable<T>): Promise<T> {
  for await (const message of messages) return message;
  throw new NoAnswer("the answer is empty");
}

/** A last line with no end is cut short, and is dropped. */
async function* lines(body: ReadableStream<Uint8Array>): AsyncGenerator<string> {
  let rest = "";
  for await (const text of body.pipeThrough(new TextDecoderStream())) {
    const whole = (rest + text).split("\n");
    rest = whole.pop() ?? "";
    yield* whole.filter(Boolean);
  }
}

/** An error with no reason comes from a proxy, not from pubtx. */
function failureOf(status: number, body: string): PubtxError {
  try {
    const { error } = JSON.parse(body);
    if (typeof error.reason === "string" && error.reason) return new PubtxError(error.message, error);
  } catch {
    // It is not pubtx's JSON.
  }
  const isRefusal = status >= 400 && status < 500 && status !== 408 && status !== 429;
  return isRefusal
    ? new PubtxError(`HTTP ${status}, and not from pubtx's API`)
    : new NoAnswer(`HTTP ${status}`);
}
