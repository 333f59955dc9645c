// node lose.mjs FILE COMMAND... runs an MCP server. When it has answered a call of the tool
// that FILE names, this removes the file and ends, so that the answer is lost.
import { spawn } from "node:child_process";
import { existsSync, readFileSync, rmSync } from "node:fs";
import { createInterface } from "node:readline";

const [file, program, ...args] = process.argv.slice(2);
const server = spawn(program, args, { stdio: ["pipe", "pipe", "inherit"] });
const lost = new Set();

createInterface({ input: process.stdin })
  .on("line", (line) => {
    const { id, method, params } = JSON.parse(line);
    if (method === "tools/call" && existsSync(file) && params.name === readFileSync(file, "utf8")) lost.add(id);
    server.stdin.write(`${line}\n`);
  })
  .on("close", () => server.kill());

createInterface({ input: server.stdout }).on("line", (line) => {
  const { id, method } = JSON.parse(line);
  if (method === undefined && lost.has(id)) {
    rmSync(file);
    server.kill("SIGKILL");
  } else {
    process.stdout.write(`${line}\n`);
  }
});

server.on("close", () => process.exit());
