// The web globals that a handler has. There are no others, and none of Node's.

declare var console: typeof import("./web.ts").console;
declare var crypto: typeof import("./web.ts").crypto;
declare var fetch: typeof import("./fetch.ts").fetch;
declare var Headers: typeof import("./fetch.ts").Headers;
declare var TextDecoder: typeof import("./text.ts").TextDecoder;
declare var TextEncoder: typeof import("./text.ts").TextEncoder;
declare var setTimeout: typeof import("./events.ts").setTimeout;
declare var clearTimeout: typeof import("./events.ts").clearTimeout;
declare var queueMicrotask: typeof import("./events.ts").queueMicrotask;
declare var performance: { now(): number };
declare function atob(base64: string): string;
declare function btoa(binary: string): string;
