// A publication's files, for the peers: a durable store outside the workflow's log, and the two provider calls.
import { createHash } from "node:crypto";
import { once } from "node:events";
import { mkdir, open, readFile, writeFile } from "node:fs/promises";
import http from "node:http";
import { call, providerPort, sendJson } from "./job.mjs";

const FOLDER = "files";

// Answers a POST with its body's digest, once the bytes and the name are on disk. No workflow names a file before
// that, so it can be written in place.
export async function serveStore() {
  await mkdir(FOLDER);
  const folder = await open(FOLDER);
  const store = async (request) => {
    const parts = [];
    await once(request.on("data", (part) => parts.push(part)), "end");
    const bytes = Buffer.concat(parts);
    const digest = createHash("sha256").update(bytes).digest("hex");
    await writeFile(`${FOLDER}/${digest}`, bytes, { flush: true });
    await folder.sync();
    return digest;
  };
  const server = http.createServer({ keepAliveTimeout: 0 }, (request, response) =>
    store(request).then(
      (digest) => sendJson(response, 200, digest),
      (error) => sendJson(response, 500, String(error)),
    ),
  );
  await once(server.listen(process.env.STORE_PORT, "127.0.0.1"), "listening");
}

export async function createUpload({ name, digest }) {
  let path = `/uploads?name=${name}`;
  if (process.env.LOOKUP === "on") {
    // As in createPost.
    const marker = `client_ref=${name.replaceAll("-", "")}`;
    const { items } = await call(providerPort, "GET", `/uploads?${marker}`);
    if (items.length) return items[0].id;
    path += `&${marker}`;
  }
  return (await call(providerPort, "POST", path, await readFile(`${FOLDER}/${digest}`))).id;
}

export async function verifyUpload(id, { digest }) {
  return (await call(providerPort, "GET", `/uploads/${id}`)).sha256 === digest;
}
