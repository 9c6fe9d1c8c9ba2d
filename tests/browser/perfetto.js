// Loads a trace into Perfetto's trace processor, and asks it questions. The messages are those of
// Perfetto's trace_processor.proto.

const [APPEND, FINALIZE, QUERY] = [1, 2, 3];

const varint = (number) =>
  number < 128 ? [number] : [(number % 128) + 128, ...varint(Math.floor(number / 128))];
const field = (number, bytes) => [...varint(number * 8 + 2), ...varint(bytes.length), ...bytes];

/** A message's fields by number. Of one that is repeated, the last. Nothing if it is not yet whole. */
function fields(bytes) {
  const found = {};
  let at = 0;
  const number = () => (bytes[at] < 128 ? bytes[at++] : bytes[at++] - 128 + 128 * number());
  while (at < bytes.length) {
    const key = number();
    const value = [number, () => 8, number][key % 8]();
    found[key >> 3] = key % 8 === 0 ? value : bytes.subarray(at, at + value);
    if (key % 8 !== 0) at += value;
  }
  return at === bytes.length ? found : undefined;
}

/** Gives a function that runs a query whose result is one text. */
globalThis.openTrace = async (engineUrl, traceUrl) => {
  const [worker, { port1, port2 }] = [new Worker(engineUrl), new MessageChannel()];
  const text = (bytes) => new TextDecoder().decode(bytes);
  const ask = (method, rest = []) =>
    new Promise((resolve, reject) => {
      let reply = [];
      worker.onerror = (error) => reject(new Error(error.message));
      port1.onmessage = ({ data }) => {
        reply = [...reply, ...data];
        const message = fields(Uint8Array.from(reply))?.[1];
        if (message) resolve(fields(message));
      };
      port1.postMessage(Uint8Array.from(field(1, [2 * 8, method, ...rest])));
    });
  worker.postMessage(port2, [port2]);
  const trace = new Uint8Array(await (await fetch(traceUrl)).arrayBuffer());
  const refusal = fields((await ask(APPEND, field(101, trace)))[201])[2];
  if (refusal) throw new Error(text(refusal));
  await ask(FINALIZE);
  return async (sql) => {
    const result = fields((await ask(QUERY, field(103, field(1, new TextEncoder().encode(sql)))))[203]);
    if (result[2]) throw new Error(text(result[2]));
    return text(fields(result[3])[5].subarray(0, -1));
  };
};
