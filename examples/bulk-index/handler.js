// A sink: writes each batch to a search index in one request, with the bulk API of OpenSearch and
// Elasticsearch. A record's key is its document's id, so a record that comes again changes nothing.

import { acknowledge, config, Reject, Retry, secret } from "wasmill";

const BULK_URL = `${config("index")}/_bulk`;
const HEADERS = { authorization: `ApiKey ${secret("key")}`, "content-type": "application/x-ndjson" };

/** @param {import("wasmill").Record[]} records */
export async function handleBatch(records) {
  const body = records.flatMap(toLines).join("\n") + "\n";
  const response = await fetch(BULK_URL, { method: "POST", headers: HEADERS, body }).catch((error) => {
    throw new Retry(error.message);
  });
  if (!response.ok) throw new Retry(`the index answered ${response.status}`);

  /** @type {{ items: { [action: string]: { status: number, error?: { reason: string } } }[] }} */
  const { items } = await response.json();
  const results = items.flatMap((item) => Object.values(item));
  const failed = results.findIndex((result) => result.error);
  if (failed === -1) return acknowledge(results.length);

  // Those before it are done. Those after it come again, which keeps each key in order.
  const { status, error } = results[failed];
  const Failure = status === 400 ? Reject : Retry;
  return acknowledge(failed, new Failure(`the index answered ${status}: ${error?.reason}`));
}

/** @param {import("wasmill").Record} record */
function toLines(record) {
  if (record.key === null) throw new Reject("a document needs a key");
  const target = { _id: new TextDecoder().decode(record.key) };
  const document = record.json();
  const lines = document === undefined ? [{ delete: target }] : [{ index: target }, document];
  return lines.map((line) => JSON.stringify(line));
}
