// Bundles a handler with the SDK and embeds it in QuickJS. `wasmill build` runs this in the project's
// folder, as: node build.mjs TOOLS_NODE_MODULES HANDLER OUTPUT

import { writeFile } from "node:fs/promises";
import { createRequire, SourceMap } from "node:module";
import { dirname, relative } from "node:path";
import { fileURLToPath } from "node:url";

const [tools, handler, output] = process.argv.slice(2);
const requireTool = createRequire(`${tools}/`);
const esbuild = requireTool("esbuild");
const { componentize } = requireTool("componentize-qjs");

const HERE = relative(".", dirname(fileURLToPath(import.meta.url)));
const SDK = `./${HERE}`;

const options = {
  bundle: true,
  write: false,
  outfile: "bundle.js",
  format: "esm",
  platform: "browser",
  target: "es2022",
  // events.ts says why.
  supported: { "async-await": false, "async-generator": false, "for-await": false },
  // promise-polyfill reads this as it loads, before web.ts has set it.
  banner: { js: "globalThis.setTimeout = undefined;" },
  alias: { wasmill: `${SDK}/index.ts` },
  external: ["wasmill:*", "wasi:*"],
  nodePaths: [tools],
};

const ENTRIES = {
  handle: {
    world: "per-record",
    code: `export function run() { sdk.run(() => require("./${handler}").handle); }`,
  },
  handleBatch: {
    world: "per-batch",
    code: `export function handleBatch(inputs) { return sdk.runBatch(() => require("./${handler}").handleBatch, inputs); }`,
  },
};

async function chooseEntry() {
  const { metafile } = await esbuild.build({ ...options, entryPoints: [handler], metafile: true });
  const found = metafile.outputs[options.outfile].exports.filter((name) => Object.hasOwn(ENTRIES, name));
  if (found.length !== 1) throw new Error(`${handler} must export either handle or handleBatch`);
  return ENTRIES[found[0]];
}

/** Lets an exception name the author's lines. The bundle has a statement a line, so lines suffice. */
function sourceLines(code, payload) {
  const map = new SourceMap(payload);
  const isOurs = (file) => file.startsWith(`${HERE}/`) || /^<stdin>|promise-polyfill\//.test(file);
  const files = payload.sources.filter((file) => !isOurs(file));
  const lines = code.split("\n").map((text, line) => {
    const { generatedLine, originalSource, originalLine } = map.findEntry(line, Math.max(text.search(/\S/), 0));
    const file = files.indexOf(originalSource);
    return generatedLine === line && file >= 0 ? [file, originalLine + 1] : 0;
  });
  return { files, lines };
}

try {
  const entry = await chooseEntry();
  const { outputFiles } = await esbuild.build({
    ...options,
    stdin: { contents: `import * as sdk from "${SDK}/entry.ts";\n${entry.code}`, resolveDir: "." },
    sourcemap: "external",
    // The first pass has shown the warnings.
    logLevel: "error",
  });
  const [code, map] = [".js", ".map"].map((end) => outputFiles.find((file) => file.path.endsWith(end)).text);
  const { component } = await componentize({
    witPath: ".wasmill/wit",
    world: entry.world,
    jsSource: `${code}\nconst SOURCE_LINES = ${JSON.stringify(sourceLines(code, JSON.parse(map)))};`,
    sync: true,
  });
  await writeFile(output, component);
} catch (error) {
  // esbuild prints its own.
  if (!error.errors) console.error(error.message);
  process.exitCode = 1;
}
