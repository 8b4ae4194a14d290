// What the page shows of a host's pipelines, and of one pipeline.

import { bar, plot, strip } from "./charts.js";
import { bytes, count, duration, element, roughly } from "./text.js";

const MOST_PARTITIONS = 64;
/** A healthy pipeline has these now and then. */
const PASSING = new Set(["paused", "retrying", "full-buffer", "output-slow", "restoring", "quota"]);

const muted = (...children) => element("span", "muted", children);
const badge = (tone, text) => element("span", `badge ${tone}`, text);
const code = (text) => text != null && element("code", "", text);
const legend = (tone, text) => element("span", `legend ${tone}`, text);
const toneOf = (stall) => (PASSING.has(stall.reason) ? "warn" : "bad");
const ageOf = (time, now) => (time == null ? null : Math.max(0, now - time) / 1000);

function card(title, aside, ...body) {
  const heading = element("div", "row", element("h2", "", title), element("span", "row end", aside));
  return element("section", "card", heading, body);
}

/** Each column is `[heading, classes, cell]`. */
function table(columns, rows) {
  const head = element("tr", "", columns.map(([heading, classes]) => element("th", classes, heading)));
  const line = (row) => element("tr", "", columns.map(([, classes, cell]) => element("td", classes, cell(row))));
  return element("div", "scroll", element("table", "", head, rows.map(line)));
}

function stallBadges(stalls) {
  const byReason = new Map(stalls.map((stall) => [stall.reason, stall]));
  const titled = (stall) => Object.assign(badge(toneOf(stall), stall.reason), { title: stall.detail });
  return [...byReason.values()].map(titled);
}

function standing({ state, failure, status }) {
  return [
    badge(state === "running" ? "good" : "", state),
    failure && state !== "failed" && badge("bad", "failed"),
    status?.healthy === false && badge("bad", "stalled"),
    status && stallBadges([...status.stalls, ...status.partitions.flatMap((p) => p.stalls)]),
  ];
}

export function overview(pipelines) {
  const link = ({ name }) => Object.assign(element("a", "", name), { href: `#${encodeURIComponent(name)}` });
  const columns = [
    ["Pipeline", "name", link],
    ["State", "", (p) => element("div", "row", standing(p))],
    ["Version", "number", (p) => count(p.version)],
    ["Records a second", "number", (p) => roughly(p.points.at(-1)?.throughput.done)],
    ["Backlog", "number", (p) => count(p.status?.backlog)],
    ["Dead letters", "number", (p) => count(p.status?.totals.dead_letters)],
    ["Restarts", "number", (p) => count(p.restarts)],
  ];
  return card("Pipelines", null, pipelines.length ? table(columns, pipelines) : muted("None is deployed."));
}

export function detail(pipeline, now) {
  const { name, version, failure, status, points } = pipeline;
  const versions = [version != null && muted(`version ${version}`), code(status?.component?.slice(0, 19))];
  return [
    element("div", "row", element("h1", "", name), standing(pipeline), element("span", "row end muted", versions)),
    failure && element("div", "notice bad", `Version ${failure.version} has failed.`, element("pre", "", failure.reason)),
    status && [
      causes(status),
      tiles(status, points.at(-1), now),
      plots(points),
      partitions(status.partitions, now),
      element("div", "lower", errors(status.errors, now), hotKeys(status.hot_keys)),
    ],
  ];
}

/** Those about a single partition are in its row, and would come and go here. */
function causes(status) {
  const ofPartitions = new Set(status.partitions.flatMap((p) => p.stalls.map((stall) => stall.detail)));
  status.stalls.forEach((stall) => ofPartitions.delete(stall.detail));
  const shown = status.causes.filter((cause) => !ofPartitions.has(cause));
  return shown.length > 0 && element("div", "notice warn", shown.map((cause) => element("p", "", cause)));
}

function tiles(status, latest, now) {
  const times = status.partitions.map((p) => p.oldest?.timestamp_ms).filter((time) => time != null);
  const tile = ([label, value, tone = ""]) => element("div", "card", muted(label), element("b", tone, value));
  return element("div", "tiles", [
    ["Records a second", roughly(latest?.throughput.done)],
    ["Backlog", count(status.backlog)],
    ["Oldest unfinished", duration(times.length ? ageOf(Math.min(...times), now) : null)],
    ["Dead letters", count(status.totals.dead_letters), status.totals.dead_letters ? "bad" : ""],
    ["Calls in flight", count(status.calls_in_flight)],
    ["Buffered", bytes(status.buffered_bytes)],
  ].map(tile));
}

function plots(points) {
  const one = (title, group, tones, format) => {
    const lines = Object.entries(tones).map(([name, tone]) => ({ name, tone, value: (point) => point[group][name] }));
    const latest = ({ name, tone, value }) => legend(tone, `${name} ${format(points.length ? value(points.at(-1)) : null)}`);
    return card(title, lines.map(latest), plot(title, points, lines, format));
  };
  const quantiles = { p50: "accent", p99: "second" };
  return element("div", "plots",
    one("Records a second", "throughput", { done: "good", failed: "bad" }, roughly),
    one("Call duration", "call", quantiles, duration),
    one("End-to-end latency", "endToEnd", quantiles, duration),
  );
}

function partitions(all, now) {
  const lag = (p) => (p.log_end == null || p.committed == null ? null : Math.max(0, p.log_end - p.committed));
  const columns = [
    ["Partition", "name", (p) => `${p.topic} ${p.partition}`],
    ["Lag", "number", (p) => count(lag(p))],
    ["Backlog", "number", (p) => count(p.backlog)],
    ["Offset map", "map", strip],
    ["Oldest unfinished record", "", (p) => oldestRecord(p, now)],
  ];
  // Where some must be left out, those in trouble are not.
  const urgency = (p) => (p.stalled || p.stalls.length ? 2 ** 53 : 0) + (p.backlog ?? 0);
  const urgent = new Set(all.toSorted((a, b) => urgency(b) - urgency(a)).slice(0, MOST_PARTITIONS));
  return card(
    "Partitions",
    [legend("good", "done"), legend("warn", "unfinished"), legend("bad", "failing"), legend("rest", "not fetched")],
    all.length ? table(columns, all.filter((p) => urgent.has(p))) : muted("This member owns none."),
    all.length > urgent.size && muted(`${count(all.length - urgent.size)} more are in the JSON.`),
  );
}

function oldestRecord({ oldest, stalls, stalled }, now) {
  const badges = [stalled && badge("bad", "stalled"), stallBadges(stalls)];
  if (!oldest) return element("div", "row", muted("none"), badges);
  const { offset, key, phase, attempts, timestamp_ms, error } = oldest;
  const facts = [
    timestamp_ms != null && `${duration(ageOf(timestamp_ms, now))} old`,
    attempts > 0 && `${attempts} attempt${attempts > 1 ? "s" : ""}`,
    !stalls.length && phase,
  ];
  return [
    element("div", "row", element("span", "", `offset ${offset}`), code(key), muted(facts.filter(Boolean).join(", ")), badges),
    error && element("div", "muted", code(error.message == null ? error.cause : `${error.cause}: ${error.message.split("\n")[0]}`)),
  ];
}

function errors(recent, now) {
  const one = (error) =>
    element("div", "error",
      element("div", "row",
        badge("bad", error.cause),
        element("span", "", `${error.topic} ${error.partition}, offset ${error.offset ?? "unknown"}`),
        code(error.key),
        element("span", "end muted", `${error.count > 1 ? `${count(error.count)} times, last ` : ""}${duration(ageOf(error.time_ms, now))} ago`),
      ),
      error.message != null && element("pre", "", error.message),
    );
  return card("Recent errors", null, recent.length ? recent.map(one) : muted("None."));
}

function hotKeys(keys) {
  const one = ({ key, share }) =>
    element("div", "hot",
      element("div", "row", code(key) || muted("withheld"), element("span", "end muted", `${(100 * share).toFixed(1)}%`)),
      bar(share),
    );
  return card("Hot keys", null, keys.length ? keys.map(one) : muted("No key stands out."));
}
