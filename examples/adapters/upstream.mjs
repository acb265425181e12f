// An adapter for the WorkspaceMcpBudget of the npm package @qwen-code/qwen-code:
//
//     mcpslots-check conform -- node upstream.mjs [FOLDER OF THE PACKAGE]
import { readdirSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

const METHODS = ["tryReserve", "recordRefusal", "beginBulkPass", "getRefusedServerNames"];

// The class is not public. Its chunk has a new name in each release, and a minifier may rename
// the class too. The names of its methods stay, so it is known by those.
async function loadBudgetClass(folder) {
  const chunks = resolve(folder, "chunks");
  const definitions = METHODS.map((method) => new RegExp(`\\b${method}\\s*\\([^()]*\\)\\s*\\{`));
  const isBudget = (value) => METHODS.every((method) => value?.prototype?.[method]);
  for (const name of readdirSync(chunks).filter((name) => name.endsWith(".js"))) {
    const file = join(chunks, name);
    const source = readFileSync(file, "utf8");
    if (!definitions.every((definition) => definition.test(source))) continue;
    const found = Object.values(await import(pathToFileURL(file))).find(isBudget);
    if (found) return found;
  }
  throw new Error(`no file in ${chunks} exports a class with ${METHODS.join(", ")}`);
}

const Budget = await loadBudgetClass(process.argv[2] ?? "node_modules/@qwen-code/qwen-code");

function answer({ config, calls }) {
  const events = [];
  const budget = new Budget({
    mode: config.mode,
    clientBudget: config.budget ?? undefined,
    onEvent: (event) => events.push(event),
  });
  const observations = calls.map(({ op, name, transport }) => ({
    result: budget[op](name, transport) ?? null,
    events: events.splice(0),
    reservedSlots: [...budget.getReservedSlots()],
    refusedServerNames: [...budget.getRefusedServerNames()],
  }));
  return { observations };
}

for await (const line of createInterface({ input: process.stdin })) {
  process.stdout.write(JSON.stringify(answer(JSON.parse(line))) + "\n");
}
