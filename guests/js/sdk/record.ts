// The record that a handler is given.

import * as outputs from "wasmill:handler/outputs@0.1.0";
import * as records from "wasmill:handler/records@0.1.0";
import type { Input } from "wasmill:handler/types@0.1.0";
import { parseJson } from "./json.ts";
import { State } from "./state.ts";
import { toBytes, toText, type Bytes } from "./text.ts";
import { forward, Reject, replace, type Verdict } from "./verdict.ts";

/** Names may repeat, and need not be UTF-8. */
export interface Header<T = Uint8Array> {
  name: T;
  value: T | null;
}

/** What `Record.emit` writes. All that is left out is the input's. */
export interface Output {
  /** One of the manifest's output topics; by default the first. */
  topic?: string;
  key?: Bytes | null;
  /** Null makes a tombstone. */
  value?: Bytes | null;
  /** These take the place of the input's headers. */
  headers?: Header<Bytes>[];
  /** Milliseconds since the Unix epoch, at least 1. */
  timestamp?: number;
}

export class Record {
  readonly #input: Input;
  /** Its position in the batch. */
  readonly #index: number;

  constructor(input: Input, index: number) {
    this.#input = input;
    this.#index = index;
  }

  get topic(): string {
    return records.topic();
  }

  get partition(): number {
    return this.#input.partition;
  }

  get offset(): number {
    return Number(this.#input.offset);
  }

  /** Milliseconds since the Unix epoch, if the record has a timestamp. */
  get timestamp(): number | null {
    return this.#input.timestamp === null ? null : Number(this.#input.timestamp);
  }

  /** 1 on the first try. */
  get attempt(): number {
    return this.#input.attempt;
  }

  get key(): Uint8Array | null {
    return this.#input.key;
  }

  /** Null for a tombstone. */
  get value(): Uint8Array | null {
    return this.#input.value;
  }

  /** All headers, in order. */
  get headers(): Header[] {
    return records.headers(this.#index);
  }

  /** Needs `state = true` under `[allow]`. Using it for a record with no key rejects the record. */
  get state(): State {
    return new State(this.#index);
  }

  /**
   * A UUID for an `Idempotency-Key` header: the same on every attempt of this record, and different
   * for any other record or pipeline.
   */
  get idempotencyKey(): string {
    return records.idempotencyKey(this.#index);
  }

  /** The value of the last header with this name. */
  header(name: Bytes): Uint8Array | null {
    return records.headerValue(this.#index, toBytes(name));
  }

  /** The value as text, or null for a tombstone. A value that is not UTF-8 is rejected. */
  text(): string | null {
    try {
      return this.value && toText(this.value);
    } catch {
      throw new Reject("the value is not UTF-8");
    }
  }

  /** The value as JSON, or undefined for a tombstone. A value that does not parse is rejected. */
  json<T = any>(): T | undefined {
    const text = this.text();
    try {
      return text === null ? undefined : parseJson(text);
    } catch (error) {
      throw new Reject(`the value is not the JSON expected: ${error}`);
    }
  }

  /** Adds an output, which is written only if this record succeeds. */
  emit({ topic, key, value, headers, timestamp }: Output = {}): void {
    outputs.emit(this.#index, {
      topic: topic?.toWellFormed() ?? null,
      key: toField(key),
      value: toField(value),
      headers: headers?.map(toHeader) ?? null,
      timestamp: timestamp === undefined ? null : BigInt(timestamp),
    });
  }

  /** Emits this record as it is. For batches: outside them, return `forward()`. */
  forward(): void {
    outputs.forward(this.#index);
  }

  /** Emits this record with another value. For batches, as `forward` is. */
  replace(value: Bytes): void {
    outputs.replace(this.#index, toBytes(value));
  }
}

function toField(data: Bytes | null | undefined): outputs.Field {
  if (data === undefined) return { tag: "inherited" };
  return data === null ? { tag: "absent" } : { tag: "bytes", val: toBytes(data) };
}

function toHeader({ name, value }: Header<Bytes>): Header {
  return { name: toBytes(name), value: value === null ? null : toBytes(value) };
}

/** Replaces a record's JSON value with what `map` makes of it. Tombstones are forwarded untouched. */
export function mapJson<T = any>(record: Record, map: (value: T) => unknown): Verdict {
  const value = record.json<T>();
  if (value === undefined) return forward();
  const mapped = map(value);
  if (mapped === undefined) {
    throw new TypeError("mapJson's function returned nothing; to drop a record return skip() from the handler");
  }
  if (mapped instanceof Promise) {
    throw new TypeError("mapJson's function cannot be async; use record.json() and replace()");
  }
  return replace(JSON.stringify(mapped));
}
