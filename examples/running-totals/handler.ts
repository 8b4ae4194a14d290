// Keeps each account's total of payments, and writes it after each payment. The key is the account.

import { forward, Reject, replace, type Record, type Verdict } from "wasmill";

interface Total {
  payments: number;
  cents: number;
}

export function handle(record: Record): Verdict {
  const payment = record.json<{ cents?: unknown } | null>();
  // A tombstone closes the account, here and in the output.
  if (payment === undefined) {
    record.state.delete("total");
    return forward();
  }
  const cents = payment?.cents;
  if (typeof cents !== "number" || !Number.isInteger(cents)) throw new Reject("the payment has no whole cents");

  const before = record.state.getJson<Total>("total") ?? { payments: 0, cents: 0 };
  const total = { payments: before.payments + 1, cents: before.cents + cents };
  record.state.setJson("total", total);
  return replace(JSON.stringify(total));
}
