// Gives QuickJS the web globals that handlers and their libraries expect most.

import { getRandomBytes, getRandomU64 } from "wasi:random/random@0.2.12";
import { clearTimeout, Promise, queueMicrotask, setTimeout } from "./events.ts";
import { fetch, Headers } from "./fetch.ts";
import { log } from "./host.ts";
import { bigintToJson } from "./json.ts";
import { TextDecoder, TextEncoder } from "./text.ts";

export const console = { ...log, log: log.info };

export const crypto = {
  getRandomValues<T extends ArrayBufferView>(array: T): T {
    const bytes = new Uint8Array(array.buffer, array.byteOffset, array.byteLength);
    bytes.set(getRandomBytes(BigInt(bytes.length)));
    return array;
  },

  randomUUID(): string {
    const bytes = getRandomBytes(16n);
    bytes[6] = (bytes[6] & 0x0f) | 0x40;
    bytes[8] = (bytes[8] & 0x3f) | 0x80;
    return bytes.toHex().replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
  },
};

// The engine's own generator is seeded during the build, so every instance would repeat it.
Math.random = () => Number(getRandomU64() >> 11n) / 2 ** 53;

Object.assign(BigInt.prototype, { toJSON: bigintToJson });
Object.assign(globalThis, { console, crypto, fetch, Headers, TextDecoder, TextEncoder });
Object.assign(globalThis, { Promise, queueMicrotask, setTimeout, clearTimeout });
