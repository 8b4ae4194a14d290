import { obey } from "./orders.js";

/** @param {import("wasmill").Record} record */
export const handle = (record) =>
  obey(record, () => {
    throw new Error("planted");
  });
