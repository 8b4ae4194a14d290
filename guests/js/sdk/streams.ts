// What files and HTTP share of wasi:io.

export interface InputStream extends Disposable {
  blockingRead(most: bigint): Uint8Array;
}

/** What an import throws: an enum's case, or a variant. */
type Thrown = { payload?: string | { tag: string; val?: Partial<Disposable> } };

/** Names an import's error, and closes the handle that it may hold. */
export function consume(error: unknown): string | undefined {
  const { payload } = error as Thrown;
  if (typeof payload === "string") return payload;
  payload?.val?.[Symbol.dispose]?.();
  return payload?.tag;
}

/** If the stream breaks off, this throws as an import would, under the name `broken`. */
export function readToEnd(stream: InputStream, broken: string): Uint8Array<ArrayBuffer> {
  const chunks: Uint8Array[] = [];
  try {
    for (;;) chunks.push(stream.blockingRead(65536n));
  } catch (error) {
    if (consume(error) !== "closed") throw { payload: broken };
  }
  const whole = new Uint8Array(chunks.reduce((length, chunk) => length + chunk.length, 0));
  chunks.reduce((at, chunk) => (whole.set(chunk, at), at + chunk.length), 0);
  return whole;
}
