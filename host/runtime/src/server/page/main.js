// Asks for the status again and again, and draws it.

import { History } from "./history.js";
import { element } from "./text.js";
import { detail, overview } from "./views.js";

const INTERVAL_MS = 1000;
const TIMEOUT_MS = 10_000;
/** A host that is slow to answer is left alone for this many times as long. */
const REST = 5;

const byId = (id) => document.getElementById(id);
let histories = new Map();
let latest = null;
/** Kept nowhere else, so a reload forgets it. */
let token = null;

/** `wasmill run` has one pipeline, and `wasmill serve` has its tenants'. */
function pipelinesOf(reply) {
  if (!reply.tenants) return [{ name: reply.name, state: reply.state, status: reply }];
  return Object.entries(reply.tenants).flatMap(([tenant, { pipelines }]) =>
    Object.entries(pipelines).map(([name, pipeline]) => ({ ...pipeline, name: `${tenant}.${name}` })),
  );
}

function take(reply) {
  const pipelines = pipelinesOf(reply);
  histories = new Map(pipelines.map(({ name }) => [name, histories.get(name) ?? new History()]));
  for (const pipeline of pipelines) {
    const history = histories.get(pipeline.name);
    if (pipeline.status) history.add(reply.time_ms, pipeline.status, reply.latency_bounds);
    pipeline.points = history.points;
  }
  latest = { reply, pipelines };
}

function draw() {
  const { reply, pipelines } = latest;
  const chosen = pipelines.find(({ name }) => location.hash === `#${encodeURIComponent(name)}`) ?? pipelines[0];
  const unserved = Object.entries(reply.tenants ?? {}).filter(([, tenant]) => tenant.failure);
  const content = element("div", "",
    unserved.map(([name, { failure }]) => element("p", "notice bad", `${name} is not served: ${failure}`)),
    reply.tenants && overview(pipelines),
    chosen && detail(chosen, reply.time_ms),
  );
  document.title = `${reply.host ?? reply.name} · wasmill`;
  byId("about").textContent = [reply.wasmill, reply.host].filter(Boolean).join(" · ");
  byId("unlock").hidden = reply.contents;
  update(byId("content"), content);
}

/** Changes only what differs, so that a selection, the focus and scrolled boxes stay as they are. */
function update(shown, wanted) {
  const [old, fresh] = [[...shown.childNodes], [...wanted.childNodes]];
  old.slice(fresh.length).forEach((node) => node.remove());
  fresh.forEach((node, at) => {
    if (!old[at]) shown.append(node);
    else if (old[at].cloneNode().isEqualNode(node.cloneNode())) update(old[at], node);
    else old[at].replaceWith(node);
  });
}

async function refresh() {
  const response = await fetch("status", {
    headers: token ? { authorization: `Bearer ${token}` } : {},
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  if (response.status === 401) token = null;
  if (!response.ok) throw new Error(await response.text());
  take(await response.json());
  draw();
}

async function poll() {
  const began = performance.now();
  if (!document.hidden || !latest) {
    const problem = await refresh().catch((error) => `No status: ${error.message}`);
    Object.assign(byId("problem"), { textContent: problem, hidden: !problem });
    document.body.classList.toggle("stale", Boolean(problem));
  }
  const rest = Math.min(TIMEOUT_MS, REST * (performance.now() - began));
  setTimeout(poll, Math.max(INTERVAL_MS, rest));
}

byId("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  token = byId("token").value.trim();
  event.target.reset();
});
addEventListener("hashchange", () => latest && draw());
poll();
