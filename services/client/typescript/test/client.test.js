/** Answers that the real server gives only in trouble. tests/archive/test_clients.py has the other cases. */

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { test } from "node:test";
import { Client, NoAnswer, OutcomeError } from "pubtx";

const post = { publishIntentId: "a", provider: "p", targetAccount: "t", operation: "o", payload: { n: 1 } };
const working = { publishTransactionId: "tx_1", outcome: "OUTCOME_WORKING" };
const published = { ...working, outcome: "OUTCOME_PUBLISHED" };

/** @type {(code: number, reason: string) => Response} */
const refusal = (code, reason) => Response.json({ error: { code, reason, message: "no" } }, { status: 400 });
/** @type {(text: string) => Response} */
const stream = (text) => new Response(text, { headers: { "content-type": "application/x-ndjson" } });

/** @param {object[]} answers One for each call, in order. */
function standIn(...answers) {
  /** @type {{ method: string | undefined, body: string }[]} */
  const calls = [];
  const client = new Client("127.0.0.1:1", {
    fetch: async (url, init) => {
      calls.push({ method: String(url).split("/").pop(), body: await new Request(url, init).text() });
      const answer = answers.shift() ?? refusal(3, "ONE_CALL_TOO_MANY");
      return answer instanceof Response ? answer : Response.json(answer);
    },
  });
  return { client, calls };
}

test("a request is repeated unchanged until it is recorded, and then followed by id", async () => {
  const { client, calls } = standIn(
    refusal(8, "OVERLOADED"),
    new Response("Bad Gateway", { status: 502 }),
    { transaction: working },
    refusal(14, "SHUTTING_DOWN"),
    { transactions: [published], atRest: true },
  );
  const request = structuredClone(post);
  const publishing = client.ensurePublished(request, { patienceMs: Infinity });
  request.payload.n = 2;
  assert.deepEqual(await publishing, published);
  const sent = calls.map(({ method, body }) => [method, JSON.parse(body).payload]);
  assert.deepEqual(sent, [
    ...Array(3).fill(["Publish", '{"n":1}']),
    ...Array(2).fill(["WaitTransactions", undefined]),
  ]);
});

test("what lasts is not repeated", async () => {
  for (const [code, reason] of /** @type {const} */ ([
    [8, "QUOTA_EXCEEDED"],
    [8, "FILE_STORE_FULL"],
    [13, "NEW"],
  ])) {
    await assert.rejects(standIn(refusal(code, reason)).client.publish(post), { code, reason });
  }
  await assert.rejects(standIn(new Response("", { status: 404 })).client.publish(post), /HTTP 404/);
});

test("a recorded intent outlives a refused wait", async () => {
  const { client } = standIn({ transaction: working }, refusal(16, "TOKEN_REFUSED"));
  assert.deepEqual(await client.publish(post), working);
});

test("an outcome that it does not know is not published", async () => {
  const { client } = standIn({ transaction: { outcome: "OUTCOME_NEW" }, atRest: true });
  await assert.rejects(client.ensurePublished(post), OutcomeError);
});

test("a payload that JSON cannot hold is not sent", async () => {
  const { client, calls } = standIn();
  for (const n of [Number.NaN, 1n])
    await assert.rejects(client.publish({ ...post, payload: { n } }), TypeError);
  assert.deepEqual(calls, []);
});

test("a signal ends the wait", async () => {
  const controller = new AbortController();
  const publishing = standIn({ transaction: working }).client.publish(post, { signal: controller.signal });
  controller.abort(new Error("enough"));
  await assert.rejects(publishing, /enough/);
});

test("bytes are uploaded again if others arrived, and a stream is tried once", async () => {
  const digest = `sha256:${createHash("sha256").update("cat").digest("hex")}`;
  const damaged = () => [{ digest: "sha256:0" }, refusal(3, "INVALID_FIELD")];
  const { client } = standIn(...damaged(), { digest }, ...damaged());
  const file = await client.upload(Buffer.from("cat"), { name: "CAT.PNG" });
  assert.deepEqual(file, { digest, name: "CAT.PNG", mediaType: "image/png" });
  await assert.rejects(client.upload(new Blob(["cat"]).stream()), NoAnswer);
});

test("a failed read is thrown as it is", async () => {
  const failure = new Error("bad disk");
  const broken = new ReadableStream({ pull: (controller) => controller.error(failure) });
  await assert.rejects(standIn().client.upload(broken), (error) => error === failure);
});

test("outcomes resume from the last whole line", async () => {
  const { client, calls } = standIn(
    stream('{"cursor":"0"}\n{"cursor":"1","transaction":{}}\n{"cursor":"2"}\n{"cursor":"3","transa'),
    stream('{"cursor":"2"}\n{"error":{"code":11,"reason":"CURSOR_EXPIRED"}}\n'),
  );
  const outcomes = client.outcomes();
  assert.equal((await outcomes.next()).value?.cursor, "1");
  await assert.rejects(outcomes.next(), { reason: "CURSOR_EXPIRED" });
  assert.deepEqual(
    calls.map(({ body }) => JSON.parse(body).cursor),
    ["", "2"],
  );
});
