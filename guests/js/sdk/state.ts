// Named values that belong to a record's key.

import * as store from "wasmill:handler/state@0.1.0";
import { parseJson } from "./json.ts";
import { toBytes, toText, type Bytes } from "./text.ts";
import { Retry } from "./verdict.ts";

export interface SetOptions {
  /** The value expires after this long. Without it, the value stays until it is deleted. */
  ttlMs?: number;
}

/** The values of one record's key. Writes are seen at once, and kept only if the record succeeds. */
export class State {
  readonly #index: number;

  constructor(index: number) {
    this.#index = index;
  }

  /** Null if it was never set, was deleted or has expired. */
  get(name: string): Uint8Array | null {
    return store.get(this.#index, name.toWellFormed());
  }

  set(name: string, value: Bytes, { ttlMs }: SetOptions = {}): void {
    if (ttlMs !== undefined && !(ttlMs >= 0)) throw new RangeError(`${ttlMs} is not a time to live`);
    const ttl = ttlMs === undefined || ttlMs > Number.MAX_SAFE_INTEGER ? null : BigInt(Math.ceil(ttlMs));
    store.set(this.#index, name.toWellFormed(), toBytes(value), ttl);
  }

  delete(name: string): void {
    store.delete(this.#index, name.toWellFormed());
  }

  /** Undefined if there is no value. One that does not parse is a retry: the record is not to blame. */
  getJson<T = any>(name: string): T | undefined {
    const value = this.get(name);
    try {
      return value === null ? undefined : parseJson(toText(value));
    } catch (error) {
      throw new Retry(`the state ${name} is not the JSON expected: ${error}`);
    }
  }

  setJson(name: string, value: unknown, options?: SetOptions): void {
    this.set(name, JSON.stringify(value), options);
  }
}
