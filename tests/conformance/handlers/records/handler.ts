import type { Record, Verdict } from "wasmill";
import { obey } from "./orders.js";

// Compiling removes these lines, and an exception must still name its own.
type Answer = Verdict | Promise<Verdict> | undefined;

function fail(): never {
  throw new Error("planted");
}

export const handle = (record: Record): Answer => obey(record, fail);
