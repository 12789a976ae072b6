// Tags a batch with onnxruntime-node, which cannot load a library and so needs a fallback file.
//
//   ortops lower decoder.onnx --fallback -o everywhere.onnx
//   npm install --ignore-scripts onnxruntime-node
//   node tag_with_node.mjs everywhere.onnx
import ort from "onnxruntime-node";

// Each step has a score for each tag. A whole tagger takes token ids instead, in the same way.
const sequences = [
  [[0, 1], [3, 0], [0, 1]],
  [[0, 2]],
];
const tagCount = 2;

const lengths = sequences.map((sequence) => sequence.length);
const steps = Math.max(...lengths);
const emission = new Float32Array(sequences.length * steps * tagCount);
sequences.forEach((sequence, row) => emission.set(sequence.flat(), row * steps * tagCount));

const session = await ort.InferenceSession.create(process.argv[2]);
const { path } = await session.run({
  emission: new ort.Tensor("float32", emission, [sequences.length, steps, tagCount]),
  lengths: new ort.Tensor("int64", BigInt64Array.from(lengths, BigInt), [lengths.length]),
});

lengths.forEach((length, row) => {
  const tags = path.data.subarray(row * steps, row * steps + length);
  console.log(tags.join(" "));
});
await session.release();
