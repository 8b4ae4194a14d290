// The pipeline's settings, log and metrics.

import * as configTable from "wasmill:handler/config@0.1.0";
import { write, type Level } from "wasmill:handler/log@0.1.0";
import * as series from "wasmill:handler/metrics@0.1.0";
import * as secrets from "wasmill:handler/secrets@0.1.0";

/** A value from the manifest's `[config]` table. */
export const config = (name: string): string | null => configTable.get(name);

/** A value from the manifest's `[secrets]` table. */
export const secret = (name: string): string | null => secrets.get(name);

/** Like `String`, but plain data shows its contents. */
export function show(value: unknown): string {
  try {
    const isData = typeof value === "object" && !(value instanceof Error);
    return (isData ? JSON.stringify(value) : String(value)).toWellFormed();
  } catch {
    return Object.prototype.toString.call(value);
  }
}

const at =
  (level: Level) =>
  (...parts: unknown[]): void =>
    write(level, parts.map(show).join(" "));

/** The host's log, which adds the pipeline and the record to each line. */
export const log = { debug: at("debug"), info: at("info"), warn: at("warn"), error: at("error") };

type Labels = { [name: string]: string };

const toPairs = (labels: Labels): [string, string][] =>
  Object.entries(labels).map(([name, value]) => [name, show(value)]);

/** Counters and histograms, served as `wasmill_handler_<name>`. */
export const metrics = {
  count: (name: string, amount = 1, labels: Labels = {}): void =>
    series.count(name, BigInt(amount), toPairs(labels)),
  observe: (name: string, value: number, labels: Labels = {}): void =>
    series.observe(name, value, toPairs(labels)),
};
