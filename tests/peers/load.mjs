// Closed-loop load, bounded in count and time. Usage: load.mjs PEER MODE SETUP NAME=PID...
import { randomBytes } from "node:crypto";
import { call, makePost, postRetries, providerPort, withFiles } from "./job.mjs";
import { watch } from "./usage.mjs";

const FILE_BYTES = 256 * 1024;

const [peer, mode, setup, ...processes] = process.argv.slice(2);
const { rssMiB, startCpuMeter } = watch(Object.fromEntries(processes.map((named) => named.split("="))));
const duration = Number(process.env.DURATION);

setTimeout(() => {
  console.error("load.mjs: time limit reached");
  process.exit(1);
}, (180 + 4 * duration) * 1000);

// `run` takes a post to its end. `store` makes a file durable and gives its digest, for `runPublication` to name.
async function connect() {
  const port = process.env.PEER_PORT;
  if (peer.startsWith("pubtx")) return (await import("./pubtx.mjs")).connect(port);
  if (peer !== "temporal") {
    const run = (id, input) => call(port, "POST", `/publish/${id}/run`, input);
    return {
      run,
      store: (bytes) => call(process.env.STORE_PORT, "POST", "/", bytes),
      runPublication: (id, post, files) => run(id, { post, files }),
    };
  }
  const { Client, Connection } = await import("@temporalio/client");
  const client = new Client({ connection: await Connection.connect({ address: `127.0.0.1:${port}` }) });
  return {
    run: (workflowId, post) =>
      client.workflow.execute("publish", { workflowId, taskQueue: "publish", args: [post, postRetries] }),
  };
}

const client = await connect();

async function publish(id, post) {
  const store = async (name) => ({ name, digest: await client.store(randomBytes(FILE_BYTES)) });
  return client.runPublication(id, post, await Promise.all([store(`${id}-a`), store(`${id}-b`)]));
}

const submit = withFiles ? publish : client.run;
const round = (value, digits = 1) => Number(value.toFixed(digits));
let serial = 0;

// Starts jobs until either bound, then drains. The rate includes the time to drain.
async function phase({ inFlight, seconds, jobs = 500_000, post }) {
  const latencies = [];
  const readCpuMeter = startCpuMeter();
  const cpuBefore = process.cpuUsage();
  const begin = performance.now();
  let begun = 0;
  let failed = 0;
  const caller = async () => {
    while (begun < jobs && performance.now() - begin < seconds * 1000) {
      begun++;
      const id = `job-${serial++}`;
      const sent = performance.now();
      const result = await submit(id, post ?? makePost(id)).catch((error) => error);
      if (result === "VERIFIED") latencies.push(performance.now() - sent);
      else if (failed++ === 0) console.error(`first failure, ${id}: ${result}`);
    }
  };
  await Promise.all(Array.from({ length: inFlight }, caller));
  const elapsed = (performance.now() - begin) / 1000;
  const cpu = process.cpuUsage(cpuBefore);
  const usage = readCpuMeter(begun);
  latencies.sort((a, b) => a - b);
  const percentile = (p) => round(latencies[Math.ceil(p * latencies.length) - 1] ?? NaN, 2);
  return {
    verified: latencies.length,
    failed,
    seconds: round(elapsed),
    jobs_per_s: round(latencies.length / elapsed),
    p50_ms: percentile(0.5),
    p99_ms: percentile(0.99),
    rss_mib: rssMiB(),
    generator_cores: round((cpu.user + cpu.system) / 1e6 / elapsed, 2),
    ...usage,
  };
}

async function speed() {
  const post = makePost("fixed"); // what nginx answers
  const idle_rss_mib = rssMiB();
  await phase({ inFlight: 64, seconds: (duration * 2) / 3, post }); // warm-up
  const in_flight_64 = await phase({ inFlight: 64, seconds: duration, post });
  const in_flight_1 = await phase({ inFlight: 1, seconds: duration / 2, post });
  const in_flight_256 = await phase({ inFlight: 256, seconds: duration, post });
  if (in_flight_1.failed + in_flight_64.failed + in_flight_256.failed) process.exitCode = 1;
  return { idle_rss_mib, in_flight_1, in_flight_64, in_flight_256 };
}

// The bounds on jobs keep the stored files under 3 GiB.
async function publication() {
  const idle_rss_mib = rssMiB();
  const warmUp = await phase({ inFlight: 16, seconds: (duration * 2) / 3, jobs: 2000 });
  const in_flight_16 = await phase({ inFlight: 16, seconds: duration, jobs: 4000 });
  const stats = await call(providerPort, "GET", "/stats");
  const complete = stats.resources === 3 * (warmUp.verified + in_flight_16.verified);
  if (in_flight_16.failed || stats.posts_with_wrong_files || !complete) process.exitCode = 1;
  return { idle_rss_mib, in_flight_16, ...stats };
}

async function safety() {
  const result = await phase({ inFlight: withFiles ? 16 : 64, seconds: 120, jobs: 500 });
  const { verified, failed, seconds, cpu_ms_per_job, idle_share, other_share } = result;
  const usage = { cpu_ms_per_job, idle_share, other_share };
  const stats = await call(providerPort, "GET", "/stats");
  const settings = { post_retries: postRetries, lookup: process.env.LOOKUP, late_ms: Number(process.env.LATE_MS) };
  return { ...settings, jobs: verified + failed, verified, failed, seconds, ...stats, ...usage };
}

const result = await { speed, safety, publication, "publication-safety": safety }[mode]();
const line = JSON.stringify({ peer, mode, setup, node: process.version, tuned: process.env.TUNED, ...result });
process.stdout.write(`${line}\n`, () => process.exit());
