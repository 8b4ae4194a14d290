// The common part of the Fetch API, with bodies held in memory. A request blocks its instance, and
// the host runs other keys meanwhile.

import { exchange, splitUrl, type Reply } from "./http.ts";
import { parseJson } from "./json.ts";
import { TextDecoder, toBytes, type Bytes } from "./text.ts";

type HeadersInit = Iterable<[string, string]> | { [name: string]: string };

export interface RequestInit {
  method?: string;
  headers?: HeadersInit;
  body?: Bytes | null;
  redirect?: "follow" | "manual" | "error";
}

const REDIRECTS = [301, 302, 303, 307, 308];
const MOST_REDIRECTS = 20;

export class Headers {
  readonly #values = new Map<string, string>();

  constructor(init: HeadersInit = []) {
    for (const [name, value] of Symbol.iterator in init ? init : Object.entries(init)) this.append(name, value);
  }

  get(name: string): string | null {
    return this.#values.get(name.toLowerCase()) ?? null;
  }

  has(name: string): boolean {
    return this.get(name) !== null;
  }

  set(name: string, value: string): void {
    this.#values.set(name.toLowerCase(), String(value));
  }

  append(name: string, value: string): void {
    this.set(name, this.has(name) ? `${this.get(name)}, ${value}` : value);
  }

  delete(name: string): void {
    this.#values.delete(name.toLowerCase());
  }

  [Symbol.iterator](): IterableIterator<[string, string]> {
    return this.#values.entries();
  }
}

export class Response {
  readonly status: number;
  readonly ok: boolean;
  readonly headers: Headers;
  readonly #body: Uint8Array<ArrayBuffer>;

  constructor(
    readonly url: string,
    reply: Reply,
  ) {
    this.status = reply.status;
    this.ok = reply.status >= 200 && reply.status < 300;
    this.headers = new Headers(reply.headers);
    this.#body = reply.body;
  }

  async bytes(): Promise<Uint8Array> {
    return this.#body;
  }

  async arrayBuffer(): Promise<ArrayBuffer> {
    return this.#body.buffer;
  }

  async text(): Promise<string> {
    return new TextDecoder().decode(this.#body);
  }

  async json(): Promise<any> {
    return parseJson(await this.text());
  }
}

export async function fetch(url: string, init: RequestInit = {}): Promise<Response> {
  let method = init.method?.toUpperCase() ?? "GET";
  let body = init.body === undefined || init.body === null ? null : toBytes(init.body);
  const headers = new Headers(init.headers);
  if (typeof init.body === "string" && !headers.has("content-type")) {
    headers.set("content-type", "text/plain;charset=UTF-8");
  }
  for (let followed = 0; ; followed++) {
    const response = new Response(url, exchange(method, url, [...headers], body));
    const { status } = response;
    const location = REDIRECTS.includes(status) ? response.headers.get("location") : null;
    if (location === null || init.redirect === "manual") return response;
    if (init.redirect === "error" || followed === MOST_REDIRECTS) {
      throw new TypeError("fetch failed: a redirect too many");
    }
    if (status === 303 ? method !== "HEAD" : status < 303 && method === "POST") {
      [method, body] = ["GET", null];
      headers.delete("content-type");
    }
    const next = resolve(location, url);
    if (splitUrl(next).origin !== splitUrl(url).origin) {
      ["authorization", "cookie"].forEach((name) => headers.delete(name));
    }
    url = next;
  }
}

function resolve(location: string, base: string): string {
  const { scheme, origin, path } = splitUrl(base);
  if (/^[a-z][a-z\d+.-]*:/i.test(location)) return location;
  if (location.startsWith("//")) return `${scheme}:${location}`;
  if (location.startsWith("/")) return origin + location;
  const file = path.split("?")[0];
  return origin + (location.startsWith("?") ? file : file.replace(/[^/]*$/, "")) + location;
}
