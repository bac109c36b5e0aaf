/** Uploading a file, in pieces, so that its size costs no memory. */

import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { basename, extname } from "node:path";
import { CALL_SLACK_MS, type Connection } from "./connection.js";
import { NoAnswer } from "./errors.js";
import { type Options, repeat } from "./retry.js";
import type { File } from "./types.js";

/** A path, the bytes, or a stream of them. */
export type Source = string | Uint8Array | AsyncIterable<Uint8Array>;

export interface FileOptions extends Options {
  /** By default, from the path. */
  name?: string | undefined;
  /** By default, from the name. */
  mediaType?: string | undefined;
}

/** A media type is part of an intent's identity, so a new entry changes what a repeat sends. */
const MEDIA_TYPES: Record<string, string> = {
  ".csv": "text/csv",
  ".gif": "image/gif",
  ".gz": "application/gzip",
  ".html": "text/html",
  ".jpeg": "image/jpeg",
  ".jpg": "image/jpeg",
  ".json": "application/json",
  ".mov": "video/quicktime",
  ".mp3": "audio/mpeg",
  ".mp4": "video/mp4",
  ".pdf": "application/pdf",
  ".png": "image/png",
  ".svg": "image/svg+xml",
  ".txt": "text/plain",
  ".webm": "video/webm",
  ".webp": "image/webp",
  ".zip": "application/zip",
};

export async function upload(connection: Connection, source: Source, options: FileOptions): Promise<File> {
  const isPath = typeof source === "string";
  const isRepeatable = isPath ? (await stat(source)).isFile() : source instanceof Uint8Array;
  const stored = await repeat(
    () => attempt(connection, source, options.signal),
    isRepeatable ? options : { ...options, patienceMs: 0 },
  );
  const name = options.name || (isPath ? basename(source) : "file");
  const mediaType =
    options.mediaType || MEDIA_TYPES[extname(name).toLowerCase()] || "application/octet-stream";
  return { ...stored, name, mediaType };
}

async function attempt(connection: Connection, source: Source, signal: AbortSignal | undefined) {
  const hash = createHash("sha256");
  let unreadable: unknown;
  async function* bytes(): AsyncGenerator<Uint8Array> {
    try {
      const chunks = typeof source === "string" ? createReadStream(source) : source;
      for await (const chunk of chunks instanceof Uint8Array ? [chunks] : chunks) {
        hash.update(chunk);
        if (chunk.length) yield chunk;
      }
    } catch (error) {
      unreadable = error;
      throw error;
    }
  }
  const body = bytes();
  try {
    const stored = await connection.upload(body, { signal });
    if (stored.digest !== `sha256:${hash.digest("hex")}`) throw new NoAnswer("other bytes arrived");
    return stored;
  } catch (error) {
    // `fetch` reports it as if the network had failed.
    if (unreadable) throw unreadable;
    // A server that refuses early hangs up, and the failed write hides its answer.
    if (error instanceof NoAnswer) await connection.checkUploads({ signal, timeoutMs: CALL_SLACK_MS });
    throw error;
  } finally {
    // It closes the file after an early answer. A stream that has stalled must not hold up the error.
    body.return(undefined).catch(() => {});
  }
}
