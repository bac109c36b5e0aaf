// A provider of posts and uploads with no idempotency key. It stores every POST, and in a safety
// mode, for 20% of them, it then closes the connection without answering. Which ones depends only on
// the seed, the title or file name and the attempt, so every peer meets the same faults in any order.
// With LATE_MS, those are stored that long after the connection has closed.
import { createHash } from "node:crypto";
import { once } from "node:events";
import http from "node:http";
import { readJson, sendJson, withFiles } from "./job.mjs";

const SEED = 1;
const LOSS = process.env.MODE.endsWith("safety") ? 0.2 : 0;
const LATE_MS = Number(process.env.LATE_MS);

const posts = [];
const uploads = [];
const copies = new Map(); // by a post's title, JOB, or an upload's name, JOB-a or JOB-b
let lost = 0;

const draw = (key) => createHash("sha256").update(`${SEED}/${key}`).digest().readUInt32BE() / 2 ** 32;

// Only a file's digest is kept.
async function readUpload(request) {
  const hash = createHash("sha256");
  await once(request.on("data", (part) => hash.update(part)), "end");
  const query = new URLSearchParams(request.url.split("?")[1]);
  return { ...Object.fromEntries(query), sha256: hash.digest("hex") };
}

async function create(request, response, list) {
  const resource = await (list === posts ? readJson : readUpload)(request).catch(() => null);
  if (!resource) return sendJson(response, 400, "unreadable");
  const name = resource.title ?? resource.name;
  const attempt = (copies.get(name) ?? 0) + 1;
  copies.set(name, attempt);
  const store = () => list[list.push({ ...resource, id: list.length + 1, author: "alice" }) - 1];
  if (draw(`${name}/${attempt}`) >= LOSS) return sendJson(response, 201, store());
  lost++;
  LATE_MS ? setTimeout(store, LATE_MS) : store();
  request.socket.destroy();
}

function stats() {
  const repeated = [...copies].filter(([, count]) => count > 1);
  const all = {
    resources: posts.length + uploads.length,
    responses_lost: lost,
    duplicates: posts.length + uploads.length - copies.size,
    jobs_with_duplicates: new Set(repeated.map(([name]) => name.replace(/-[ab]$/, ""))).size,
  };
  if (!withFiles) return all;
  const named = (post) => String(post.uploads?.map((id) => uploads[id - 1]?.name));
  return {
    ...all,
    duplicate_uploads: uploads.length - new Set(uploads.map((upload) => upload.name)).size,
    duplicate_posts: posts.length - new Set(posts.map((post) => post.title)).size,
    posts_with_wrong_files: posts.filter((post) => named(post) !== `${post.title}-a,${post.title}-b`).length,
  };
}

async function handle(request, response) {
  if (request.url === "/stats") {
    await new Promise((done) => setTimeout(done, LATE_MS));
    return sendJson(response, 200, stats());
  }
  const [, kind, rest] = request.url.match(/^\/(posts|uploads)(.*)$/) ?? [];
  if (!kind) return sendJson(response, 404, "not found");
  const list = { posts, uploads }[kind];
  if (request.method === "POST") return create(request, response, list);
  const marker = rest.match(/^\?client_ref=(\w+)$/)?.[1];
  if (marker) return sendJson(response, 200, { items: list.filter((item) => item.client_ref === marker) });
  const resource = list[rest.match(/^\/(\d+)$/)?.[1] - 1];
  sendJson(response, resource ? 200 : 404, resource ?? "not found");
}

http.createServer({ keepAliveTimeout: 0 }, handle).listen(process.env.PROVIDER_PORT, "127.0.0.1");
