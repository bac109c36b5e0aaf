// Memory and CPU time of the processes in a run, from /proc.
import { readFileSync, readdirSync } from "node:fs";

const TICK_MS = 10; // USER_HZ is 100 wherever Node.js runs on Linux

const sum = (values) => values.reduce((total, value) => total + value, 0);
const round = (value) => Number(value.toFixed(3));

function stat(pid) {
  const text = readFileSync(`/proc/${pid}/stat`, "utf8");
  const fields = text.slice(text.lastIndexOf(")") + 2).split(" ").map(Number);
  return { parent: fields[1], own: fields[11] + fields[12], reaped: fields[13] + fields[14] };
}

function childTicks(parent) {
  const ticks = (pid) => {
    try {
      const child = stat(pid);
      return child.parent === Number(parent) ? child.own + child.reaped : 0;
    } catch {
      return 0; // it has ended since the listing
    }
  };
  return sum(readdirSync("/proc").filter((name) => /^\d+$/.test(name)).map(ticks));
}

// A process with its children, running or ended. A child that is reaped meanwhile would count twice or not at all.
function familyTicks(pid) {
  for (;;) {
    const { own, reaped } = stat(pid);
    const children = childTicks(pid);
    if (stat(pid).reaped === reaped) return own + reaped + children;
  }
}

// Waiting for the disk counts as idle.
function machineTicks() {
  const fields = readFileSync("/proc/stat", "utf8").split(/\s+/, 9).slice(1).map(Number);
  return { all: sum(fields), idle: fields[3] + fields[4] };
}

export function watch({ server, worker, postgres, provider }) {
  const peer = [server, worker].filter(Boolean);
  const rssKiB = (pid) => Number(readFileSync(`/proc/${pid}/status`, "utf8").match(/VmRSS:\s+(\d+)/)[1]);
  const sides = () => ({
    peer: sum(peer.map(familyTicks)),
    postgres: postgres ? familyTicks(postgres) : 0,
    provider: familyTicks(provider),
    generator: stat(process.pid).own,
  });
  return {
    rssMiB: () => Math.round(sum(peer.map(rssKiB)) / 1024),
    startCpuMeter() {
      const [before, machineBefore] = [sides(), machineTicks()];
      return (jobs) => {
        const machine = machineTicks();
        const spent = Object.entries(sides()).map(([side, ticks]) => [side, ticks - before[side]]);
        const [all, idle] = [machine.all - machineBefore.all, machine.idle - machineBefore.idle];
        const other = all - idle - sum(spent.map(([, ticks]) => ticks));
        return {
          cpu_ms_per_job: Object.fromEntries(spent.map(([side, ticks]) => [side, round((ticks * TICK_MS) / jobs)])),
          idle_share: round(idle / all),
          // Kernel threads, the hypervisor and unrelated programs.
          other_share: round(Math.max(0, other / all)),
        };
      };
    },
  };
}
