// The two provider calls that every peer wraps in its own durable steps.
import http from "node:http";

export const postRetries = process.env.POST_RETRIES !== "off";
export const withFiles = process.env.MODE.startsWith("publication");

// A post that is exactly 1 KiB as JSON.
export function makePost(title) {
  const overhead = JSON.stringify({ title, body: "" }).length;
  return { title, body: "x".repeat(1024 - overhead) };
}

// One request over a keep-alive connection to loopback: bytes as they are, anything else as JSON. Never retries.
export function call(port, method, path, value) {
  return new Promise((resolve, reject) => {
    const raw = Buffer.isBuffer(value);
    const type = raw ? "application/octet-stream" : "application/json";
    const headers = value === undefined ? {} : { "content-type": type };
    const request = http.request({ host: "127.0.0.1", port, method, path, headers }, (response) => {
      if (response.statusCode < 300) return readJson(response).then(resolve, reject);
      response.resume();
      reject(new Error(`${method} ${path}: ${response.statusCode}`));
    });
    request.on("error", reject).end(raw ? value : JSON.stringify(value));
  });
}

export function readJson(stream) {
  return new Promise((resolve, reject) => {
    let text = "";
    stream.setEncoding("utf8").on("data", (part) => (text += part));
    stream.on("error", reject).on("end", () => resolve(text));
  }).then(JSON.parse);
}

export function sendJson(response, status, value) {
  response.statusCode = status;
  response.setHeader("content-type", "application/json");
  response.end(JSON.stringify(value));
}

export const providerPort = process.env.PROVIDER_PORT;

export async function createPost(post) {
  if (process.env.LOOKUP === "on") {
    // What a careful user writes by hand: look for a marker, and create only if it is not there.
    post = { ...post, client_ref: post.title.replace("-", "") };
    const { items } = await call(providerPort, "GET", `/posts?client_ref=${post.client_ref}`);
    if (items.length) return items[0].id;
  }
  return (await call(providerPort, "POST", "/posts", post)).id;
}

export async function verifyPost(id, post) {
  const stored = await call(providerPort, "GET", `/posts/${id}`);
  const same = stored.title === post.title && stored.body === post.body;
  return same && String(stored.uploads) === String(post.uploads) ? "VERIFIED" : "MISMATCH";
}

// POST /publish/ID/run for peers that are only a library: the route Restate's ingress has.
export function serveJobs(run) {
  const handle = async (request, response) => {
    try {
      sendJson(response, 200, await run(request.url.split("/")[2], await readJson(request)));
    } catch (error) {
      sendJson(response, 500, String(error));
    }
  };
  http
    .createServer({ keepAliveTimeout: 0 }, handle)
    .listen(process.env.PEER_PORT, "127.0.0.1", () => console.log("ready"));
}
