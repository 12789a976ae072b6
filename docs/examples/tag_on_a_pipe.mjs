// node tag_on_a_pipe.mjs ner.onnx FILE...
import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";

const [model, ...files] = process.argv.slice(2);
const child = spawn("ortops", ["tag", model, "--input-format", "jsonl"], { stdio: ["pipe", "pipe", "inherit"] });
const answers = createInterface({ input: child.stdout })[Symbol.asyncIterator]();

// Answers come in order, so calls may overlap.
async function entities(text) {
  child.stdin.write(JSON.stringify({ text }) + "\n");
  const { value, done } = await answers.next();
  if (done) throw new Error("ortops has stopped");
  return JSON.parse(value).entities;
}

for (const file of files) {
  const text = readFileSync(file, "utf8");
  const characters = [...text]; // Offsets count code points, and JavaScript's strings do not.
  for (const { type, begin, end } of await entities(text)) {
    console.log(type, characters.slice(begin, end).join(""));
  }
}
child.stdin.end();
