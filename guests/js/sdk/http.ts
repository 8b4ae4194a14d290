// One request and its reply, through wasi:http.

import { handle } from "wasi:http/outgoing-handler@0.2.12";
import { Fields, OutgoingBody, OutgoingRequest, type IncomingResponse } from "wasi:http/types@0.2.12";
import { consume, readToEnd } from "./streams.ts";
import { fromBinary, toBinary } from "./text.ts";

export interface Reply {
  status: number;
  headers: [string, string][];
  body: Uint8Array<ArrayBuffer>;
}

/** The host owns the connection, and the length is that of the body. */
const SET_FOR_US = ["host", "connection", "content-length"];
const MOST_PER_WRITE = 4096;

export function splitUrl(url: string) {
  const parts = /^(https?):\/\/([^/?#]+)\/?([^#]*)/i.exec(url);
  if (!parts) throw new TypeError("fetch failed: the URL must start with http:// or https://");
  const [, scheme, authority, rest] = parts;
  const path = `/${rest.replace(/[^!-~]+|["<>]/g, encodeURIComponent)}`;
  return { scheme, authority, path, origin: `${scheme}://${authority}` };
}

export function exchange(method: string, url: string, headers: [string, string][], body: Uint8Array | null): Reply {
  const { scheme, authority, path, origin } = splitUrl(url);
  const fields = headers.filter(([name]) => !SET_FOR_US.includes(name));
  if (body) fields.push(["content-length", String(body.length)]);
  try {
    using request = new OutgoingRequest(Fields.fromList(fields.map(([name, value]) => [name, fromBinary(value)])));
    request.setMethod({ tag: "other", val: method });
    request.setScheme({ tag: scheme.toUpperCase() });
    request.setAuthority(authority);
    request.setPathWithQuery(path);
    using outgoing = request.body();
    using future = handle(request, null);
    writeBody(outgoing, body ?? new Uint8Array());
    using ready = future.subscribe();
    ready.block();
    const result = future.get().val;
    if (result.tag === "err") throw { payload: result.val };
    using response = result.val;
    return readReply(response);
  } catch (error) {
    // The query is left out, as it may hold personal data.
    const cause = consume(error) ?? "the request is malformed";
    throw new TypeError(`fetch failed: ${method} ${origin}${path.split("?")[0]}: ${cause}`, { cause: error });
  }
}

function writeBody(body: OutgoingBody, bytes: Uint8Array): void {
  try {
    {
      using stream = body.write();
      for (let at = 0; at < bytes.length; at += MOST_PER_WRITE) {
        stream.blockingWriteAndFlush(bytes.slice(at, at + MOST_PER_WRITE));
      }
    }
    OutgoingBody.finish(body, null);
  } catch (error) {
    // The response or its error says best why a body was not sent.
    consume(error);
  }
}

function readReply(response: IncomingResponse): Reply {
  using fields = response.headers();
  using incoming = response.consume();
  using stream = incoming.stream();
  const body = readToEnd(stream, "HTTP-response-incomplete");
  const headers = fields.entries().map(([name, value]): [string, string] => [name, toBinary(value)]);
  return { status: response.status(), headers, body };
}
