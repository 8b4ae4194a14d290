// The imports, as componentize-qjs presents the WIT. A function that returns a result throws its
// error, as the `payload` of an Error.

declare module "wasmill:handler/types@0.1.0" {
  export interface Input {
    partition: number;
    offset: bigint;
    timestamp: bigint | null;
    attempt: number;
    key: Uint8Array | null;
    value: Uint8Array | null;
  }
  export interface Header {
    name: Uint8Array;
    value: Uint8Array | null;
  }
  export type Failure =
    | { tag: "retry"; val: { afterMs: number | null; message: string } }
    | { tag: "reject" | "exception"; val: string };
  export interface Acknowledgement {
    done: number;
    failure: Failure | null;
  }
}

declare module "wasmill:handler/pull@0.1.0" {
  import type { Failure, Input } from "wasmill:handler/types@0.1.0";
  export type Outcome =
    | { tag: "forward" | "tombstone" | "done" }
    | { tag: "replace"; val: Uint8Array }
    | { tag: "failed"; val: Failure };
  export function next(previous: Outcome | null): Input | null;
}

declare module "wasmill:handler/records@0.1.0" {
  import type { Header } from "wasmill:handler/types@0.1.0";
  export function topic(): string;
  export function headers(index: number): Header[];
  export function headerValue(index: number, name: Uint8Array): Uint8Array | null;
  export function idempotencyKey(index: number): string;
}

declare module "wasmill:handler/state@0.1.0" {
  function get(index: number, name: string): Uint8Array | null;
  function set(index: number, name: string, value: Uint8Array, ttlMs: bigint | null): void;
  function remove(index: number, name: string): void;
  export { get, set, remove as delete };
}

declare module "wasmill:handler/outputs@0.1.0" {
  import type { Header } from "wasmill:handler/types@0.1.0";
  export type Field = { tag: "inherited" | "absent" } | { tag: "bytes"; val: Uint8Array };
  interface Output {
    topic: string | null;
    key: Field;
    value: Field;
    headers: Header[] | null;
    timestamp: bigint | null;
  }
  export function forward(index: number): void;
  export function replace(index: number, value: Uint8Array | null): void;
  export function emit(index: number, output: Output): void;
}

declare module "wasmill:handler/log@0.1.0" {
  export type Level = "debug" | "info" | "warn" | "error";
  export function write(level: Level, message: string): void;
}

declare module "wasmill:handler/config@0.1.0" {
  export function get(name: string): string | null;
}

declare module "wasmill:handler/secrets@0.1.0" {
  export function get(name: string): string | null;
}

declare module "wasmill:handler/metrics@0.1.0" {
  export function count(name: string, amount: bigint, labels: [string, string][]): void;
  export function observe(name: string, value: number, labels: [string, string][]): void;
}

declare module "wasi:random/random@0.2.12" {
  export function getRandomBytes(length: bigint): Uint8Array;
  export function getRandomU64(): bigint;
}

declare module "wasi:clocks/monotonic-clock@0.2.12" {
  export interface Pollable extends Disposable {
    block(): void;
  }
  export function now(): bigint;
  export function subscribeInstant(when: bigint): Pollable;
}

declare module "wasi:filesystem/preopens@0.2.12" {
  type Flags = { [name: string]: boolean };
  export interface Descriptor extends Disposable {
    openAt(pathFlags: Flags, path: string, openFlags: Flags, flags: Flags): Descriptor;
    readViaStream(offset: bigint): Disposable & { blockingRead(most: bigint): Uint8Array };
    readDirectory(): Disposable & { readDirectoryEntry(): { name: string } | null };
  }
  export function getDirectories(): [Descriptor, string][];
}

declare module "wasi:http/types@0.2.12" {
  import type { Pollable } from "wasi:clocks/monotonic-clock@0.2.12";
  type Result<T, E> = { tag: "ok"; val: T } | { tag: "err"; val: E };
  export class Fields implements Disposable {
    static fromList(entries: [string, Uint8Array][]): Fields;
    entries(): [string, Uint8Array][];
    [Symbol.dispose](): void;
  }
  export class OutgoingRequest implements Disposable {
    constructor(headers: Fields);
    setMethod(method: { tag: "other"; val: string }): void;
    setScheme(scheme: { tag: string }): void;
    setAuthority(authority: string): void;
    setPathWithQuery(path: string): void;
    body(): OutgoingBody;
    [Symbol.dispose](): void;
  }
  export class OutgoingBody implements Disposable {
    static finish(body: OutgoingBody, trailers: null): void;
    write(): Disposable & { blockingWriteAndFlush(bytes: Uint8Array): void };
    [Symbol.dispose](): void;
  }
  export interface IncomingResponse extends Disposable {
    status(): number;
    headers(): Fields;
    consume(): Disposable & { stream(): Disposable & { blockingRead(most: bigint): Uint8Array } };
  }
  export interface FutureIncomingResponse extends Disposable {
    subscribe(): Pollable;
    /** Of this type once it is ready, and the first time. */
    get(): { val: Result<IncomingResponse, { tag: string }> };
  }
}

declare module "wasi:http/outgoing-handler@0.2.12" {
  import type { FutureIncomingResponse, OutgoingRequest } from "wasi:http/types@0.2.12";
  export function handle(request: OutgoingRequest, options: null): FutureIncomingResponse;
}

declare module "promise-polyfill/src/index.js" {
  const Polyfill: PromiseConstructor & {
    _immediateFn: (job: () => void) => void;
    _unhandledRejectionFn: (error: unknown) => void;
  };
  export default Polyfill;
}
