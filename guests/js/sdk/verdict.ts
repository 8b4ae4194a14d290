// A handler's answers.

import type { Outcome } from "wasmill:handler/pull@0.1.0";
import { toBytes, type Bytes } from "./text.ts";

/** What becomes of a record. It follows anything that the handler emitted. */
export class Verdict {
  constructor(readonly outcome: Outcome) {}
}

const FORWARD = new Verdict({ tag: "forward" });
const TOMBSTONE = new Verdict({ tag: "tombstone" });
const SKIP = new Verdict({ tag: "done" });

/** Write the record as it is. */
export const forward = (): Verdict => FORWARD;
/** Write the record with this value. */
export const replace = (value: Bytes): Verdict => new Verdict({ tag: "replace", val: toBytes(value) });
/** Write the record with a null value. */
export const tombstone = (): Verdict => TOMBSTONE;
/** Write nothing but what was emitted. */
export const skip = (): Verdict => SKIP;

/** Throw this if the record may succeed later. It spends an attempt. */
export class Retry extends Error {
  /** The least time before the next attempt. */
  readonly afterMs: number | undefined;

  constructor(message: string, options: { afterMs?: number } = {}) {
    super(message);
    this.afterMs = options.afterMs;
  }
}

/** Throw this if the record will never succeed. */
export class Reject extends Error {}

/** How much of a batch is done. */
export class Acknowledgement {
  constructor(
    readonly done: number,
    readonly failure: unknown,
  ) {}
}

/**
 * The first `done` records succeeded, and the rest come again. `failure` is that of the record
 * after those.
 */
export function acknowledge(done: number, failure?: unknown): Acknowledgement {
  if (done !== done >>> 0) throw new RangeError(`${done} is not a number of records`);
  return new Acknowledgement(done, failure);
}
