// Does what each value of a batch says. The JavaScript and TypeScript handlers share this.

import { acknowledge, Reject, Retry } from "wasmill";

/** @param {import("wasmill").Record[]} records */
export async function handleBatch(records) {
  for (const [index, record] of records.entries()) {
    const order = record.text();
    if (order === "forward") record.forward();
    else if (order === "size") record.replace(String(records.length));
    else if (order === "header") record.replace(record.header("h") ?? "");
    else if (order === "get") record.replace(record.state.get("v") ?? "");
    else if (order === "set") record.state.set("v", record.idempotencyKey);
    else if (order === "delete") record.state.delete("v");
    else if (order === "stop") return acknowledge(index + 1);
    else if (order === "retry") return acknowledge(index, new Retry("not yet", { afterMs: 1500 }));
    else if (order === "reject") throw new Reject("never");
    else if (order !== "skip") throw new Error("planted");
  }
  return acknowledge(records.length);
}
