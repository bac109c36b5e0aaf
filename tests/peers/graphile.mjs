// A job queue at its best: one job does both calls, adds are batched, and the caller hears of the outcome
// from memory. So it stores no outcome, and a crash after the create repeats the create.
import { Logger, makeWorkerUtils, run } from "graphile-worker";
import { createPost, postRetries, serveJobs, verifyPost } from "./job.mjs";

const connectionString = process.env.DATABASE_URL;
const logger = new Logger(() => () => {});
const waiting = new Map();

await run({
  connectionString,
  logger,
  concurrency: 256, // the most that the load has in flight
  ...(process.env.TUNED === "on" && {
    maxPoolSize: Number(process.env.POOL_SIZE),
    preset: { worker: { localQueue: { size: 512 }, completeJobBatchDelay: 0, failJobBatchDelay: 0 } },
  }),
  taskList: {
    async publish({ id, post }, { job }) {
      try {
        waiting.get(id).resolve(await verifyPost(await createPost(post), post));
      } catch (error) {
        if (job.attempts >= job.max_attempts) waiting.get(id).reject(error);
        throw error;
      }
    },
  },
});
const queue = await makeWorkerUtils({ connectionString, logger });

const unsent = [];
let adding = false;
async function add() {
  adding = true;
  while (unsent.length) await queue.addJobs(unsent.splice(0));
  adding = false;
}

// A job is tried 25 times by default.
const attempts = postRetries ? {} : { maxAttempts: 1 };

serveJobs((id, post) =>
  new Promise((resolve, reject) => {
    waiting.set(id, { resolve, reject });
    unsent.push({ identifier: "publish", payload: { id, post }, jobKey: id, ...attempts });
    if (!adding) add();
  }).finally(() => waiting.delete(id)),
);
