#!/usr/bin/env node
// usage: tests/bench/sends-in-flight.mjs PUBTX_BINARY [COUNT]
// pubtx's peak memory while a provider holds COUNT creates unanswered, and once it has answered them all at once.
// It is over TLS, with HTTP/2 and with HTTP/1.1. Needs Linux, node 20 and openssl.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import http2 from "node:http2";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

const [binary, count] = [resolve(process.argv[2]), Number(process.argv[3] ?? 10_000)];
const BATCH = 1000;
const PATIENCE_MS = 90_000;

const PROFILE = `
provenance = { source = "this script", checked = "2026-01-01", valid_for = "100years" }
auth = { header = "Authorization", value = "Bearer {secret}" }
[operations.post]
create = { method = "POST", path = "/posts", timeout = "100s", id = "/id", rules = [] }
read_back = { path = "/posts/{id}", account = "/author", compare = [{ sent = "/text", read = "/text" }] }
`;

const config = (port, usesHttp2) => `
server = { listen = "127.0.0.1:0", http_listen = "127.0.0.1:0" }
ledger.url = "sqlite://pubtx.db"
[providers.board]
profile = "board.toml"
base_url = "https://127.0.0.1:${port}"
ca_file = "cert.pem"
http2 = ${usesHttp2}
owner = "benchmark"
accounts.alice = { id = "alice", secret.env = "SECRET" }
limits.concurrency = ${count}
`;

// It answers no create by itself.
async function startProvider(folder) {
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem -subj /CN=board";
  const extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
  execFileSync("openssl", `${request} ${extensions}`.split(" "), { cwd: folder, stdio: "ignore" });
  const [key, cert] = ["key.pem", "cert.pem"].map((name) => readFileSync(join(folder, name)));
  const provider = { posts: [], answers: [], connections: 0, reads: 0 };
  const options = { key, cert, allowHTTP1: true, maxSessionMemory: 1000 };
  provider.server = http2.createSecureServer(options, async (request, response) => {
    if (request.method === "GET") {
      provider.reads++;
      return response.end(provider.posts[request.url.split("/").pop()]);
    }
    const { text } = await json(request);
    const post = JSON.stringify({ id: provider.posts.length, author: "alice", text });
    provider.posts.push(post);
    provider.answers.push(() => response.end(post));
  });
  provider.server.on("connection", () => provider.connections++);
  await once(provider.server.listen({ host: "127.0.0.1", port: 0, backlog: count }), "listening");
  return provider;
}

async function httpAddress(server) {
  for await (const line of createInterface(server.stderr)) {
    const { http } = JSON.parse(line);
    if (http) return http;
  }
  throw new Error("pubtx did not start");
}

// A batch at a time, since the provider would drop connections if thousands came at once.
async function publishAll(address, provider) {
  const intent = (number) => ({
    publishIntentId: `post-${number}`,
    provider: "board",
    targetAccount: "alice",
    operation: "post",
    payload: { text: `${number}`.padEnd(1024) },
  });
  for (let first = 0; first < count; first += BATCH) {
    const requests = Array.from({ length: Math.min(BATCH, count - first) }, (_, offset) => intent(first + offset));
    const url = `http://${address}/pubtx.v1.PublishService/BatchPublish`;
    const response = await fetch(url, { method: "POST", body: JSON.stringify({ requests, wait: "0s" }) });
    assert(response.ok, await response.text());
    await until("every create", () => provider.posts.length >= first + requests.length);
  }
}

async function until(what, hasHappened) {
  for (const end = Date.now() + PATIENCE_MS; !hasHappened(); await sleep(100)) {
    assert(Date.now() < end, `the provider did not receive ${what}`);
  }
}

const peakMib = ({ pid }) => Math.round(readFileSync(`/proc/${pid}/status`, "utf8").match(/VmHWM:\s*(\d+)/)[1] / 1024);

async function measure(usesHttp2) {
  const folder = mkdtempSync(join(tmpdir(), "pubtx-"));
  const provider = await startProvider(folder);
  writeFileSync(join(folder, "board.toml"), PROFILE);
  writeFileSync(join(folder, "pubtx.toml"), config(provider.server.address().port, usesHttp2));
  const env = { SECRET: "unused", PUBTX_LOG_FORMAT: "json" };
  const server = spawn(binary, ["serve", "--config", "pubtx.toml"], { cwd: folder, env });
  try {
    const address = await httpAddress(server);
    server.stderr.resume();
    await publishAll(address, provider);
    const holding = { connections: provider.connections, holding_mib: peakMib(server) };
    provider.answers.forEach((answer) => answer());
    await until("every read-back", () => provider.reads >= count);
    assert.equal(provider.posts.length, count);
    assert.equal(new Set(provider.posts.map((post) => JSON.parse(post).text)).size, count);
    return { protocol: usesHttp2 ? "HTTP/2" : "HTTP/1.1", sends: count, ...holding, answered_mib: peakMib(server) };
  } finally {
    server.kill("SIGKILL");
    provider.server.close();
    rmSync(folder, { recursive: true, maxRetries: 3 });
  }
}

for (const usesHttp2 of [true, false]) console.log(JSON.stringify(await measure(usesHttp2)));
