/** Makes one call for tests/archive/test_clients.py. client_driver.py, beside that, has the protocol. */

import { json } from "node:stream/consumers";
import { Client, NoAnswer, PlanStopped, type PublishRequest, PubtxError, type Transaction } from "pubtx";

interface Order {
  call: "publish" | "batch" | "plan" | "upload" | "outcomes";
  server: string;
  token: string;
  patience: number;
  requests: [PublishRequest, ...PublishRequest[]];
  plan: string;
  amend?: boolean;
  prune?: boolean;
  path: string;
  cursor?: string;
  count: number;
}

const order = (await json(process.stdin)) as Order;
const client = new Client(order.server, { token: order.token });
const options = { patienceMs: order.patience * 1000 };

function say(line: object): void {
  console.log(JSON.stringify(line));
}

function show(one: Transaction | undefined, cursor?: string): void {
  say({ intent: one?.publishIntentId, id: one?.publishTransactionId, outcome: one?.outcome, cursor });
}

try {
  if (order.call === "publish") {
    show(await client.publish(order.requests[0], options));
  } else if (order.call === "batch") {
    for (const one of await client.publishBatch(order.requests, options)) show(one);
  } else if (order.call === "plan") {
    const { amend = false, prune = false } = order;
    const applied = await client.applyPlan(order.plan, order.requests, { ...options, amend, prune });
    for (const step of applied.steps) show(step.transaction);
  } else if (order.call === "upload") {
    const { digest, name, mediaType } = await client.upload(order.path, options);
    say({ digest, name, mediaType });
  } else {
    for await (const each of client.outcomes(order.cursor, options)) {
      show(each.transaction, each.cursor);
      if (--order.count === 0) break;
    }
  }
} catch (error) {
  if (error instanceof PlanStopped) say({ error: "PLAN_STOPPED", problems: Object.keys(error.problems) });
  else if (error instanceof NoAnswer) say({ error: "NO_ANSWER" });
  else if (error instanceof PubtxError) say({ error: error.reason });
  else throw error;
}
