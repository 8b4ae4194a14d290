// Does what each value of a batch says.

import { acknowledge, Reject, Retry } from "wasmill";
import type { Record } from "wasmill";

export async function handleBatch(records: Record[]) {
  for (const [index, record] of records.entries()) {
    const order = record.text();
    if (order === "forward") record.forward();
    else if (order === "size") record.replace(String(records.length));
    else if (order === "header") record.replace(record.header("h") ?? "");
    else if (order === "stop") return acknowledge(index + 1);
    else if (order === "retry") return acknowledge(index, new Retry("not yet", { afterMs: 1500 }));
    else if (order === "reject") throw new Reject("never");
    else if (order !== "skip") throw new Error("planted");
  }
  return acknowledge(records.length);
}
