import { DBOS } from "@dbos-inc/dbos-sdk";
import { createUpload, serveStore, verifyUpload } from "./files.mjs";
import { createPost, postRetries, serveJobs, verifyPost, withFiles } from "./job.mjs";

// Steps retry only with retriesAllowed, and then make 3 attempts.
async function job(post) {
  const id = await DBOS.runStep(() => createPost(post), { name: "create", retriesAllowed: postRetries });
  return DBOS.runStep(() => verifyPost(id, post), { name: "verify", retriesAllowed: true });
}

async function publication({ post, files }) {
  // Parallel steps must start in a fixed order, and all be waited for.
  const forEachFile = async (name, step, retriesAllowed) => {
    const steps = files.map((file, i) => DBOS.runStep(() => step(file, i), { name, retriesAllowed }));
    await Promise.allSettled(steps);
    return Promise.all(steps);
  };
  const uploads = await forEachFile("upload", createUpload, postRetries);
  const intact = await forEachFile("check", (file, i) => verifyUpload(uploads[i], file), true);
  return intact.every(Boolean) ? job({ ...post, uploads }) : "MISMATCH";
}

const publish = DBOS.registerWorkflow(withFiles ? publication : job, { name: "publish" });

DBOS.setConfig({
  name: "baseline",
  systemDatabaseUrl: process.env.DATABASE_URL,
  enableOTLP: false,
  logLevel: "warn",
  ...(process.env.TUNED === "on" && { systemDatabasePoolSize: Number(process.env.POOL_SIZE) }),
});
await DBOS.launch(); // no key, so no Conductor connection

if (withFiles) await serveStore();

serveJobs(async (workflowID, input) => {
  const handle = await DBOS.startWorkflow(publish, { workflowID })(input);
  return handle.getResult();
});
