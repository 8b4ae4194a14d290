/**
 * Write a wasmill handler in JavaScript or TypeScript. Export `handle(record)`, which returns a
 * verdict, or `handleBatch(records)`, which returns an acknowledgement. Either may be async.
 */

// oxlint-disable typescript/triple-slash-reference -- declarations cannot be imported
/// <reference path="./wit.d.ts" />
/// <reference path="./globals.d.ts" />

export { files } from "./files.ts";
export { config, log, metrics, secret } from "./host.ts";
export { mapJson, Record, type Header, type Output } from "./record.ts";
export type { SetOptions, State } from "./state.ts";
export type { Bytes } from "./text.ts";
export { acknowledge, forward, Reject, replace, Retry, skip, tombstone } from "./verdict.ts";
export type { Acknowledgement, Verdict } from "./verdict.ts";
