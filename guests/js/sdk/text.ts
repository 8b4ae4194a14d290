// UTF-8. QuickJS has no codec and a loop over bytes is slow there, so this goes through the native
// functions that it does have: Base64 for bytes, and URI escapes for what is not ASCII.

/** A string stands for its UTF-8. */
export type Bytes = Uint8Array | string;

/** One character for each byte. */
export const toBinary = (bytes: Uint8Array): string => atob(bytes.toBase64());
export const fromBinary = (binary: string): Uint8Array => Uint8Array.fromBase64(btoa(binary));

export function toBytes(data: Bytes): Uint8Array {
  if (data instanceof Uint8Array) return data;
  if (typeof data !== "string") {
    throw new TypeError(`expected a string or Uint8Array, not ${data === null ? "null" : typeof data}`);
  }
  const utf8 = (run: string) => unescape(encodeURIComponent(run));
  return fromBinary(data.toWellFormed().replace(/[\x80-\uffff]+/g, utf8));
}

const fromUtf8 = (binary: string): string => decodeURIComponent(escape(binary));

/** Throws unless the bytes are UTF-8. */
export const toText = (bytes: Uint8Array): string => toBinary(bytes).replace(/[\x80-\xff]+/g, fromUtf8);

/** Puts U+FFFD in place of what is not UTF-8. */
export function toTextLossy(bytes: Uint8Array): string {
  const sequence = /[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}|[\x80-\xff]/g;
  return toBinary(bytes).replace(sequence, (binary) => {
    try {
      return fromUtf8(binary);
    } catch {
      return "\ufffd";
    }
  });
}

export class TextEncoder {
  readonly encoding = "utf-8";

  encode(text = ""): Uint8Array {
    return toBytes(String(text));
  }
}

/** Decodes whole UTF-8 texts. */
export class TextDecoder {
  readonly encoding = "utf-8";
  readonly fatal: boolean;
  readonly ignoreBOM: boolean;

  constructor(label = "utf-8", { fatal = false, ignoreBOM = false } = {}) {
    if (!/^utf-?8$/i.test(label)) throw new RangeError(`only UTF-8 can be decoded, not ${label}`);
    this.fatal = fatal;
    this.ignoreBOM = ignoreBOM;
  }

  decode(data: ArrayBufferView | ArrayBuffer = new ArrayBuffer(0)): string {
    const bytes = ArrayBuffer.isView(data)
      ? new Uint8Array(data.buffer, data.byteOffset, data.byteLength)
      : new Uint8Array(data);
    const text = this.fatal ? toText(bytes) : toTextLossy(bytes);
    return this.ignoreBOM ? text : text.replace(/^\ufeff/, "");
  }
}
