// For each line of JSON {model, feed} on standard input, prints the outputs or the error message.
const fs = require("node:fs");
const readline = require("node:readline");
const ort = require("onnxruntime-web");

const ARRAYS = {
  float32: Float32Array, float64: Float64Array, bool: Uint8Array,
  int8: Int8Array, int16: Int16Array, int32: Int32Array, int64: BigInt64Array,
  uint8: Uint8Array, uint16: Uint16Array, uint32: Uint32Array, uint64: BigUint64Array,
};

function decode({ type, dims, data }) {
  return new ort.Tensor(type, new ARRAYS[type](Uint8Array.from(Buffer.from(data, "base64")).buffer), dims);
}

function encode({ type, dims, data }) {
  return { type, dims, data: Buffer.from(data.buffer, data.byteOffset, data.byteLength).toString("base64") };
}

const QUIET = { logSeverityLevel: 4 };
const sessions = new Map();

async function answer({ model, feed }) {
  if (!sessions.has(model)) {
    sessions.set(model, await ort.InferenceSession.create(fs.readFileSync(model), QUIET));
  }
  const session = sessions.get(model);
  const tensors = Object.entries(feed).map(([name, tensor]) => [name, decode(tensor)]);
  try {
    const outputs = await session.run(Object.fromEntries(tensors), QUIET);
    return session.outputNames.map((name) => encode(outputs[name]));
  } catch (error) {
    return String(error);
  }
}

async function main() {
  ort.env.wasm.numThreads = 1;
  for await (const line of readline.createInterface({ input: process.stdin })) {
    console.log(JSON.stringify(await answer(JSON.parse(line))));
  }
}

main();
