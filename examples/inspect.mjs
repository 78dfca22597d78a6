// Inspect one image with an exported model: node inspect.mjs part.onnx image.png
// The exit code is 0 only for a pass. Needs: npm install onnxruntime-node sharp
import sharp from "sharp";

process.env.ORT_DISABLE_TELEMETRY = "1"; // ONNX Runtime reports to Microsoft otherwise.
const { InferenceSession, Tensor } = await import("onnxruntime-node");

const [model, file] = process.argv.slice(2);
const session = await InferenceSession.create(model);

// The model takes upright RGB pixels, row by row, and refuses any other size than its own.
const pixels = sharp(file, { ignoreIcc: true }).autoOrient().toColourspace("srgb").removeAlpha();
const { data, info } = await pixels.raw().toBuffer({ resolveWithObject: true });
const image = new Tensor("uint8", data, [info.height, info.width, 3]);

const { score, fail, mask } = await session.run({ image });
const area = mask.data.reduce((sum, marked) => sum + marked, 0);
console.log(JSON.stringify({ verdict: fail.data[0] ? "fail" : "pass", score: score.data[0], area }));
process.exitCode = fail.data[0] ? 1 : 0;
