// Runs a tool that is an ES module. Arguments: `describe` or `run`, and the module's path.
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

/** @typedef {{ schema?: unknown, run?: (input: unknown) => unknown }} Tool */

/** @type {(mode: string | undefined, path: string) => Promise<unknown>} */
const answer = async (mode, path) => {
  /** @type {Tool & { default?: Tool }} */
  const loaded = await import(pathToFileURL(path).href);
  const tool = loaded.run ? loaded : loaded.default;
  if (typeof tool?.run !== "function") throw new Error("it exports no function `run`");
  if (!tool.schema || typeof tool.schema !== "object") throw new Error("it exports no object `schema`");
  return mode === "describe" ? tool.schema : tool.run(JSON.parse(readFileSync(0, "utf8")));
};

// Only the answer goes to the output. A timer that the module leaves does not keep it running.
const print = process.stdout.write.bind(process.stdout);
process.stdout.write = process.stderr.write.bind(process.stderr);
try {
  const result = await answer(process.argv[1], process.argv[2] ?? "");
  print(typeof result === "string" ? result : (JSON.stringify(result) ?? ""), () => process.exit(0));
} catch (error) {
  process.stderr.write(String(error), () => process.exit(1));
}
