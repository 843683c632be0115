// How jco bundles the plugin. This file runs in Node, during the build.

import { SourceMap } from "node:module";
import { dirname, relative, resolve, sep } from "node:path";

/** @import { Plugin, RolldownOptions } from "rolldown" */
/** @import { Places } from "./stack.js" */

const NETWORK_MODULE = /^(?:node:)?(dgram|dns|dns\/promises|http|http2|https|net|tls)$/;
/** What node:net offers for addresses. These come from jco's own version of that module. */
const ADDRESS_TOOLS = ["BlockList", "SocketAddress", "isIP", "isIPv4", "isIPv6"];
const JCO_NET = "@bytecodealliance/jco-std/wasi/0.2.x/node/24.x.x/net/core";
const STUB = "\0callgate-network:";

/** @type {RolldownOptions} */
export default {
  plugins: [networkStubs(), sourcePlaces()],
  // The default target is older than the engine, and warns about every bigint.
  transform: { target: "es2024" },
  output: {
    sourcemap: "hidden",
    sourcemapPathTransform: (source, map) =>
      relative(".", resolve(dirname(map), source)).replaceAll(sep, "/"),
  },
};

/**
 * Replaces Node's network modules with ones whose functions throw with the remedy. A package may
 * then import them, as long as it does not call them.
 * @returns {Plugin}
 */
function networkStubs() {
  return {
    name: "callgate-network",
    resolveId(id) {
      const name = NETWORK_MODULE.exec(id)?.[1];
      return name ? STUB + name : null;
    },
    async load(id) {
      if (!id.startsWith(STUB)) return null;
      const module = `node:${id.slice(STUB.length)}`;
      const members = Object.entries((await import(module)).default).filter(
        ([name]) => !name.startsWith("_"),
      );
      const engine = JSON.stringify(resolve("callgate/engine.js"));
      return [
        `import { refuseNetwork } from ${engine};`,
        module === "node:net" ? `import { createNet } from "${JCO_NET}"; const net = createNet({});` : "",
        ...members.map(([name, value]) => `export const ${name} = ${stub(module, name, value)};`),
        `export default { ${members.map(([name]) => name).join(", ")} };`,
      ].join("\n");
    },
  };
}

/**
 * The source text that stands in for one member of a network module.
 * @type {(module: string, name: string, value: unknown) => string}
 */
function stub(module, name, value) {
  if (ADDRESS_TOOLS.includes(name)) return `net.${name}`;
  // Packages make an agent when they are imported, long before any request.
  if (name === "Agent") return "function () {}";
  if (typeof value === "function") return `function () { refuseNetwork("${name} of ${module}"); }`;
  if (typeof value !== "object" || value === null || Array.isArray(value)) return JSON.stringify(value);
  const members = Object.entries(value).map(
    ([key, member]) => `${JSON.stringify(key)}: ${stub(module, key, member)}`,
  );
  return `{ ${members.join(", ")} }`;
}

/**
 * Adds a first line to the bundle with the table that stack.js reads.
 * @returns {Plugin}
 */
function sourcePlaces() {
  return {
    name: "callgate-places",
    options(options) {
      // jco rewrites some patterns within their line, but gives no source map, which would lose the file's.
      const rewriter = /** @type {*[]} */ ([options.plugins])
        .flat(3)
        .find((plugin) => plugin?.name === "jco-engine-compat");
      const rewrite = rewriter.transform;
      /** @type {(code: string, id: string) => object} */
      rewriter.transform = (code, id) => ({ code: rewrite(code, id) ?? code, map: null });
    },
    generateBundle(_options, bundle) {
      for (const [name, file] of Object.entries(bundle)) {
        if (file.type === "chunk") {
          const table = JSON.stringify(places(file.code, new SourceMap(JSON.parse(String(file.map)))));
          file.code = `globalThis.callgatePlaces = ${JSON.stringify(table)};\n${file.code}`;
        } else if (name.endsWith(".map")) {
          // jco refuses any output but the bundle.
          delete bundle[name];
        }
      }
    },
  };
}

/** @type {(code: string, map: SourceMap) => Places} */
function places(code, map) {
  const files = map.payload.sources.map(String);
  const numbers = new Map(files.map((file, number) => [file, number]));
  const lines = code.split("\n").map((text, line) => {
    /** @type {Places["lines"][number]} */
    const starts = [];
    for (const { index } of text.matchAll(/\w+|\S/g)) {
      const entry = map.findEntry(line, index);
      if (!("originalLine" in entry) || entry.generatedLine !== line) continue;
      const file = numbers.get(entry.originalSource) ?? -1;
      const [, lastFile, lastLine] = starts.at(-1) ?? [];
      if (file !== lastFile || entry.originalLine + 1 !== lastLine)
        starts.push([index, file, entry.originalLine + 1]);
    }
    return starts;
  });
  return { files, lines: [[], ...lines] };
}
