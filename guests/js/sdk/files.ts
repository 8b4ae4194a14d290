// The directories that the manifest grants, through wasi:filesystem.

import { getDirectories, type Descriptor } from "wasi:filesystem/preopens@0.2.12";
import { consume, readToEnd } from "./streams.ts";
import { TextDecoder } from "./text.ts";

/** Reads what `[allow] dirs` grants. Each throws an Error that names the path and the cause. */
export const files = {
  read: (path: string): Uint8Array =>
    withOpen(path, (file) => {
      using stream = file.readViaStream(0n);
      return readToEnd(stream, "io");
    }),

  /** The file must be UTF-8. A byte-order mark is left out, and CRLF becomes LF. */
  readText(path: string): string {
    const bytes = files.read(path);
    try {
      return new TextDecoder("utf-8", { fatal: true }).decode(bytes).replaceAll("\r\n", "\n");
    } catch {
      throw new Error(`cannot read ${path}: it is not UTF-8`);
    }
  },

  /** The names in a directory, sorted. */
  list: (path: string): string[] =>
    withOpen(path, (directory) => {
      using entries = directory.readDirectory();
      const names = [];
      for (let entry; (entry = entries.readDirectoryEntry()); ) names.push(entry.name);
      return names.sort();
    }),
};

const toParts = (path: string): string[] => path.split("/").filter((part) => part !== "" && part !== ".");

/** Deepest first, as one grant may lie within another. */
let granted: { root: Descriptor; parts: string[] }[] | undefined;

function withOpen<T>(path: string, use: (descriptor: Descriptor) => T): T {
  granted ??= getDirectories()
    .map(([root, name]) => ({ root, parts: toParts(name) }))
    .sort((a, b) => b.parts.length - a.parts.length);
  const parts = toParts(path.toWellFormed());
  const grant = granted.find((grant) => grant.parts.every((part, at) => part === parts[at]));
  if (!grant) throw new Error(`cannot read ${path}: it is in no directory that [allow] dirs grants`);
  try {
    const within = parts.slice(grant.parts.length).join("/") || ".";
    using descriptor = grant.root.openAt({ symlinkFollow: true }, within, {}, { read: true });
    return use(descriptor);
  } catch (error) {
    throw new Error(`cannot read ${path}: ${consume(error) ?? error}`, { cause: error });
  }
}
