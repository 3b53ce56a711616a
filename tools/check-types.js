// Generates the API's types from its OpenAPI schema, and checks the web app's modules against them with tsc.

import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { compile } from "json-schema-to-typescript";
import biome from "../biome.json" with { type: "json" };

const python = process.env.PYTHON ?? ".venv/bin/python";
const schema = JSON.parse(execFileSync(python, ["tools/api_schema.py"], { encoding: "utf8" }));
mkdirSync("build", { recursive: true });
writeFileSync("build/api-types.d.ts", await compile(schema, "Api", { additionalProperties: false, format: false }));

// tsc reports on every imported file, even an excluded one, so Biome's list of older files filters its output.
const excludedFiles = biome.files.includes.filter((entry) => entry.startsWith("!")).map((entry) => entry.slice(1));
const { stdout, stderr, error } = spawnSync("tsc", ["--pretty", "false"], { encoding: "utf8", maxBuffer: 2 ** 26 });
if (error) throw error;
const diagnostics = `${stdout}${stderr}`
  .split(/\n(?=\S)/)
  .filter((diagnostic) => diagnostic.trim() && !excludedFiles.some((file) => diagnostic.startsWith(`${file}(`)));
for (const diagnostic of diagnostics) console.error(diagnostic);
process.exitCode = diagnostics.length ? 1 : 0;
