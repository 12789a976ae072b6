// Reads a JSON list of {model, feed} from standard input, and prints each one's outputs or its error message.
const fs = require("node:fs");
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

async function answer({ model, feed }) {
  const session = await ort.InferenceSession.create(fs.readFileSync(model), { logSeverityLevel: 4 });
  try {
    const tensors = Object.fromEntries(Object.entries(feed).map(([name, tensor]) => [name, decode(tensor)]));
    const outputs = await session.run(tensors, { logSeverityLevel: 4 });
    return session.outputNames.map((name) => encode(outputs[name]));
  } catch (error) {
    return String(error);
  } finally {
    await session.release();
  }
}

async function main() {
  ort.env.wasm.numThreads = 1;
  const answers = [];
  for (const job of JSON.parse(fs.readFileSync(0, "utf8"))) answers.push(await answer(job));
  console.log(JSON.stringify(answers));
}

main();
