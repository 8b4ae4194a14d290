// JSON that keeps the digits of 64-bit ids, which a double would round.

const MAY_BE_UNSAFE = /\d{16}/;

/** Like `JSON.parse`, but an integer that a number cannot hold becomes a bigint. */
export function parseJson(text: string): any {
  if (!MAY_BE_UNSAFE.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_, value, context?: { source?: string }) => {
    const isUnsafe = typeof value === "number" && !Number.isSafeInteger(value);
    return isUnsafe && /^-?\d+$/.test(context?.source ?? "") ? BigInt(context?.source ?? "") : value;
  });
}

/** As `BigInt.prototype.toJSON`, it lets any `JSON.stringify` write such an integer back. */
export function bigintToJson(this: bigint): unknown {
  return (JSON as JSON & { rawJSON(text: string): unknown }).rawJSON(String(this));
}
