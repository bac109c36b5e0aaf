import http2 from "node:http2";
import * as restate from "@restatedev/restate-sdk";
import { createUpload, serveStore, verifyUpload } from "./files.mjs";
import { createPost, postRetries, verifyPost, withFiles } from "./job.mjs";

// ctx.run retries by default.
const postOptions = postRetries ? {} : { maxRetryAttempts: 1 };

async function job(ctx, post) {
  const id = await ctx.run("create", () => createPost(post), postOptions);
  return ctx.run("verify", () => verifyPost(id, post));
}

async function publication(ctx, { post, files }) {
  const forEachFile = (name, step, options = {}) =>
    restate.RestatePromise.all(files.map((file, i) => ctx.run(`${name} ${i}`, () => step(file, i), options)));
  const uploads = await forEachFile("upload", createUpload, postOptions);
  const intact = await forEachFile("check", (file, i) => verifyUpload(uploads[i], file));
  return intact.every(Boolean) ? job(ctx, { ...post, uploads }) : "MISMATCH";
}

const publish = restate.workflow({ name: "publish", handlers: { run: withFiles ? publication : job } });

if (withFiles) await serveStore();

// restate.serve() does the same, but listens on every interface.
http2
  .createServer(restate.createEndpointHandler({ services: [publish] }))
  .listen(process.env.WORKER_PORT, "127.0.0.1", () => console.log("ready"));
