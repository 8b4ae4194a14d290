// Turns an author's function into a world's export.

import "./web.ts";
import { next, type Outcome } from "wasmill:handler/pull@0.1.0";
import type * as wit from "wasmill:handler/types@0.1.0";
import { settle } from "./events.ts";
import { show } from "./host.ts";
import { Record } from "./record.ts";
import { Acknowledgement, Reject, Retry, Verdict } from "./verdict.ts";

/**
 * Returns the author's function. The first call runs their module, so that its top level runs in
 * each instance, with config and fresh randomness, and not once during the build.
 */
type Load<T> = () => (input: T) => unknown;

/** From the build: for each line of the bundle, the source line that it came from, or 0. */
declare const SOURCE_LINES: { files: string[]; lines: ([file: number, line: number] | 0)[] };

export function run(load: Load<Record>): void {
  let handle, input;
  let outcome: Outcome | null = null;
  while ((input = next(outcome))) {
    try {
      const verdict = settle((handle ??= loaded(load)), new Record(input, 0));
      outcome =
        verdict instanceof Verdict
          ? verdict.outcome
          : { tag: "failed", val: wrongAnswer(verdict, "forward(), replace(value), skip() or tombstone()") };
    } catch (error) {
      outcome = { tag: "failed", val: toFailure(error) };
    }
  }
}

export function runBatch(load: Load<Record[]>, inputs: wit.Input[]): wit.Acknowledgement {
  try {
    const records = inputs.map((input, index) => new Record(input, index));
    const answer = settle(loaded(load), records);
    if (!(answer instanceof Acknowledgement)) return { done: 0, failure: wrongAnswer(answer, "acknowledge(count)") };
    return { done: answer.done, failure: answer.failure ? toFailure(answer.failure) : null };
  } catch (error) {
    // A thrown rejection does not say whose it is. As an exception it makes the host split the batch.
    const anonymous = error instanceof Reject && inputs.length > 1;
    return { done: 0, failure: anonymous ? toException(error) : toFailure(error) };
  }
}

let loadFailure: { error: unknown } | undefined;

/** A module that threw is never run again, so its error is kept for later records. */
function loaded<T>(load: Load<T>): (input: T) => unknown {
  if (loadFailure) throw loadFailure.error;
  try {
    return load();
  } catch (error) {
    loadFailure = { error };
    throw error;
  }
}

function wrongAnswer(answer: unknown, expected: string): wit.Failure {
  const given = answer === undefined || answer === null ? answer : `a value of type ${typeof answer}`;
  return { tag: "exception", val: `the handler returned ${given}; it must return ${expected}` };
}

function toFailure(error: unknown): wit.Failure {
  if (error instanceof Reject) return { tag: "reject", val: show(error.message) };
  if (!(error instanceof Retry)) return toException(error);
  const afterMs = error.afterMs ? Math.min(Math.max(Math.ceil(error.afterMs), 0), 2 ** 32 - 1) : null;
  return { tag: "retry", val: { afterMs, message: show(error.message) } };
}

function toException(error: unknown): wit.Failure {
  const stack = error instanceof Error ? String(error.stack) : "";
  const frames = [...stack.matchAll(/at (?:(.*) \()?.*:(\d+):\d+/g)].flatMap(([, name, line]) => {
    const source = SOURCE_LINES.lines[Number(line) - 1];
    return source ? `\n    at ${name ?? "<anonymous>"} (${SOURCE_LINES.files[source[0]]}:${source[1]})` : [];
  });
  return { tag: "exception", val: show(error) + frames.join("") };
}
