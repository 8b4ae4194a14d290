import { forward, replace, type Record, type Verdict } from "wasmill";

export function handle(record: Record): Verdict {
  const text = record.text();
  return text === null ? forward() : replace(text.toUpperCase());
}
