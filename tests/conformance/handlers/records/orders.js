// Does what a record's `do` header says. The cases hold what each order must lead to.
// The JavaScript and TypeScript handlers share this, and each throws from a file of its own.

import { kebabCase } from "change-case";
import { config, files, log, metrics, secret } from "wasmill";
import { forward, mapJson, Reject, replace, Retry, skip, tombstone } from "wasmill";

const ALWAYS = config("always");
const ID = `${crypto.randomUUID()} ${Math.random()}`;

/** @param {Uint8Array | null} bytes */
const decode = (bytes) => (bytes ? new TextDecoder().decode(bytes) : "");

/**
 * @param {import("wasmill").Record} record
 * @param {() => never} otherwise
 */
export function obey(record, otherwise) {
  switch (ALWAYS ?? decode(record.header("do"))) {
    case "":
    case "forward":
      return forward();
    case "json":
      return mapJson(record, (object) => ({ ...object, seen: true }));
    case "replace": {
      const value = record.value ?? new Uint8Array();
      const longer = new Uint8Array(value.length + 1).fill(33);
      longer.set(value);
      return replace(longer);
    }
    case "empty":
      return replace("");
    case "tombstone":
      return tombstone();
    case "skip":
      return skip();
    case "describe":
      return replace([record.topic, record.partition, record.offset, record.timestamp ?? "none", record.attempt].join(" "));
    case "copy":
      record.emit({ key: record.key, value: record.value, headers: record.headers });
      return skip();
    case "emit": {
      const headers = [
        { name: "a", value: "1" },
        { name: "b", value: null },
      ];
      record.emit({ topic: "other", key: "k2", value: "één", headers, timestamp: 1798944078623 });
      record.emit({ key: null, value: null, headers: [] });
      return forward();
    }
    case "retry":
      record.emit();
      throw new Retry("not yet", { afterMs: 1500 });
    case "reject":
      throw new Reject("never");
    case "nothing":
      return undefined;
    case "settings":
      return replace([config("greeting"), secret("token"), config("missing") ?? "none"].join(" "));
    case "report":
      log.warn("logged");
      console.log("printed");
      metrics.count("seen", 2, { kind: "a" });
      metrics.observe("size", 0.25);
      return skip();
    case "id":
      return replace(ID);
    case "sleep":
      return sleep();
    case "http":
      return post(record);
    case "library":
      return replace(kebabCase(record.text() ?? ""));
    case "read":
      return replace(files.readText(record.text() ?? "/data/note.txt"));
    case "open":
      return replace(files.read(record.text() ?? ""));
    case "list":
      return replace(files.list(record.text() ?? "").join(" "));
    case "key":
      return replace(record.idempotencyKey);
    case "get":
      return recall(record);
    case "set":
      record.state.set("één", record.value ?? "");
      return recall(record);
    case "set-briefly":
      record.state.set("één", record.value ?? "", { ttlMs: 1500 });
      return skip();
    case "set-and-reject":
      record.state.set("één", "lost");
      throw new Reject("never");
    case "delete":
      record.state.delete("één");
      return recall(record);
    case "tally":
      record.state.setJson("tally", [...(record.state.getJson("tally") ?? []), record.json()], { ttlMs: 60_000 });
      return skip();
    default:
      return otherwise();
  }
}

/** @param {import("wasmill").Record} record */
function recall(record) {
  const value = record.state.get("één");
  return value === null ? tombstone() : replace(value);
}

async function sleep() {
  const began = Date.now();
  await new Promise((wake) => setTimeout(() => wake(null), 20));
  return replace(String(Date.now() - began));
}

/** @param {import("wasmill").Record} record */
async function post(record) {
  const request = { method: "POST", headers: { "x-token": "abc" }, body: record.value };
  const response = await fetch(decode(record.header("url")), request).catch((error) => {
    throw new Retry(error.message);
  });
  return replace(`${response.status} ${response.headers.get("x-reply")} ${await response.text()}`);
}
