import { forward, replace } from "wasmill";

/** @param {import("wasmill").Record} record */
export function handle(record) {
  const text = record.text();
  return text === null ? forward() : replace(text.toUpperCase());
}
