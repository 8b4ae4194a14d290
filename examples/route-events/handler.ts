// Routes each event to the topic for its type, and copies large payments to a review topic.

import { config, forward, metrics, Reject, skip, type Record, type Verdict } from "wasmill";

interface Event {
  type?: unknown;
  account?: string;
  amount?: number;
}

const TOPICS = new Map([
  ["order", "events.orders"],
  ["payment", "events.payments"],
]);
const REVIEW_FROM = Number(config("review-from") ?? Infinity);

export function handle(record: Record): Verdict {
  const event = record.json<Event | null>();
  // A tombstone has no type, and its key may be in any of the topics.
  if (event === undefined) {
    for (const topic of TOPICS.values()) record.emit({ topic });
    return forward();
  }
  if (typeof event?.type !== "string") throw new Reject("the event has no type");

  const [kind] = event.type.split(".");
  if (kind === "heartbeat") return skip();
  const topic = TOPICS.get(kind);
  metrics.count("routed", 1, { topic: topic ?? "events.other" });
  if (topic === undefined) return forward();

  record.emit({ topic });
  if (kind === "payment" && (event.amount ?? 0) >= REVIEW_FROM) {
    // Keyed by account, so that a reviewer sees an account's payments together.
    const headers = [...record.headers, { name: "review-reason", value: "amount" }];
    record.emit({ topic: "events.review", key: event.account, headers });
  }
  return skip();
}
