// Reads the columns of numbers that `packed` in assembly.py wrote.

const ARRAY_TYPES = { B: Uint8Array, H: Uint16Array, I: Uint32Array, f: Float32Array, d: Float64Array };

async function unpackColumn([type, base64]) {
  const inflating = new Response(fromBase64(base64)).body.pipeThrough(new DecompressionStream("deflate"));
  return new ARRAY_TYPES[type](await new Response(inflating).arrayBuffer());
}

function fromBase64(base64) {
  if (Uint8Array.fromBase64) return Uint8Array.fromBase64(base64);
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return bytes;
}
