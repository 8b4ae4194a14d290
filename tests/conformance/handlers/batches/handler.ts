export { handleBatch } from "./orders.js";
