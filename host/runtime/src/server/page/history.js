// Rates and quantiles, from the differences between one status and the next.

export const WINDOW_MS = 120_000;

export class History {
  /** Oldest first. */
  points = [];
  #last = null;

  add(time, status, bounds) {
    const last = this.#last;
    this.#last = { time, status };
    // Counts fall when a pipeline has restarted.
    if (!last || time <= last.time || status.totals.done < last.status.totals.done) return;
    const rate = (name) => (1000 * (status.totals[name] - last.status.totals[name])) / (time - last.time);
    const quantiles = (name) => {
      const counts = status.latency[name].counts.map((n, at) => n - last.status.latency[name].counts[at]);
      return { p50: quantile(0.5, counts, bounds), p99: quantile(0.99, counts, bounds) };
    };
    this.points = this.points.filter((point) => point.time >= time - WINDOW_MS);
    this.points.push({
      time,
      throughput: { done: rate("done"), failed: rate("guest_errors") },
      call: quantiles("call"),
      endToEnd: quantiles("end_to_end"),
    });
  }
}

/** As Prometheus estimates it, or `null` if nothing was counted. */
function quantile(share, counts, bounds) {
  let rank = share * counts.reduce((sum, n) => sum + n, 0);
  if (rank <= 0) return null;
  for (const [at, upper] of bounds.entries()) {
    const lower = bounds[at - 1] ?? 0;
    if (rank <= counts[at]) return lower + ((upper - lower) * rank) / counts[at];
    rank -= counts[at];
  }
  return bounds.at(-1);
}
