// The event loop.
//
// componentize-qjs never runs the engine's job queue during a synchronous export, so native promises
// would never settle. The build rewrites `async` to generators, and these run on a Promise whose
// queue is here.

import Polyfill from "promise-polyfill/src/index.js";
import { now, subscribeInstant } from "wasi:clocks/monotonic-clock@0.2.12";
import { log } from "./host.ts";

const jobs: (() => void)[] = [];
const timers = new Map<number, { due: bigint; fire: () => void }>();
let lastTimer = 0;

export function queueMicrotask(job: () => void): void {
  jobs.push(job);
}

Polyfill._immediateFn = queueMicrotask;
Polyfill._unhandledRejectionFn = (error) => log.warn("unhandled rejection:", error);
export { Polyfill as Promise };

export function setTimeout<A extends unknown[]>(callback: (...args: A) => void, ms = 0, ...args: A): number {
  const due = now() + BigInt(Math.ceil((ms || 0) * 1e6));
  timers.set(++lastTimer, { due, fire: () => callback(...args) });
  return lastTimer;
}

export function clearTimeout(timer?: number): void {
  if (timer !== undefined) timers.delete(timer);
}

/**
 * Calls a handler and runs events until its answer has settled. What is pending after that is
 * dropped, as it would otherwise run during another record's call.
 */
export function settle<T>(handle: (input: T) => unknown, input: T): unknown {
  try {
    const answer = handle(input);
    if (answer instanceof Polyfill) return waitFor(answer);
    if (jobs.length > 0) runJobs();
    return answer;
  } finally {
    if (jobs.length > 0) jobs.length = 0;
    if (timers.size > 0) timers.clear();
  }
}

function waitFor(promise: Promise<unknown>): unknown {
  let result: PromiseSettledResult<unknown> | undefined;
  promise.then(
    (value) => (result = { status: "fulfilled", value }),
    (reason) => (result = { status: "rejected", reason }),
  );
  for (runJobs(); result === undefined; runJobs()) fireNextTimer();
  if (result.status === "rejected") throw result.reason;
  return result.value;
}

function runJobs(): void {
  while (jobs.length > 0) jobs.splice(0).forEach((job) => job());
}

function fireNextTimer(): void {
  if (timers.size === 0) throw new Error("the handler's promise can never settle");
  const [id, timer] = [...timers].reduce((first, next) => (next[1].due < first[1].due ? next : first));
  timers.delete(id);
  using due = subscribeInstant(timer.due);
  due.block();
  timer.fire();
}
