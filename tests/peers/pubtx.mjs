// A minimal gRPC client on node:http2, so that the load generator stays cheap.
import http2 from "node:http2";

const STATE_FIELD = 11;
const STATE_VERIFIED = 5;

const varint = (n) => (n < 128 ? [n] : [(n & 127) | 128, ...varint(n >>> 7)]);

const fieldHeader = (number, size) => Buffer.from([(number << 3) | 2, ...varint(size)]);

// A length-delimited field, of texts or of the fields of a message.
function field(number, ...values) {
  const parts = values.map((value) => (Buffer.isBuffer(value) ? value : Buffer.from(value)));
  const size = parts.reduce((sum, part) => sum + part.length, 0);
  return Buffer.concat([fieldHeader(number, size), ...parts]);
}

// The values of one varint or length-delimited field of a protobuf message.
function* read(message, wanted) {
  let at = 0;
  const number = () => {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      value += (message[at] & 127) * scale;
      if (!(message[at++] & 128)) return value;
    }
  };
  while (at < message.length) {
    const tag = number();
    const size = number();
    const value = tag & 7 ? message.subarray(at, (at += size)) : size;
    if (tag >> 3 === wanted) yield value;
  }
}

// Of a PublishResponse.
function outcome(response) {
  const [transaction] = read(response, 1);
  const [state] = read(transaction, STATE_FIELD);
  return state === STATE_VERIFIED ? "VERIFIED" : `state ${state}`;
}

export function connect(port) {
  const connection = http2.connect(`http://127.0.0.1:${port}`);
  // `tail` ends the message, and is written as it is: the peers' files are not copied either.
  const call = (method, fields, tail) =>
    new Promise((resolve, reject) => {
      const frame = Buffer.concat([Buffer.alloc(5), ...fields]);
      frame.writeUInt32BE(frame.length - 5 + (tail?.length ?? 0), 1);
      const parts = [];
      let refusal;
      const stream = connection.request({
        ":method": "POST",
        ":path": `/pubtx.v1.PublishService/${method}`,
        "content-type": "application/grpc",
        te: "trailers",
      });
      stream.on("response", (headers) => (refusal = headers["grpc-message"]));
      stream.on("error", reject).on("data", (part) => parts.push(part));
      stream.on("end", () =>
        parts.length ? resolve(Buffer.concat(parts).subarray(5)) : reject(new Error(`${method}: ${refusal}`)),
      );
      if (!tail) return stream.end(frame);
      stream.cork(); // so that both leave in one write
      stream.write(frame);
      stream.end(tail);
    });

  const target = (operation) => Buffer.concat([field(2, "board"), field(3, "alice"), field(4, operation)]);
  const [toPosts, toUploads] = [target("post"), target("upload")];
  const thirtySeconds = Buffer.from([8, 30]);
  const [wait, batchWait] = [field(10, thirtySeconds), field(2, thirtySeconds)];

  return {
    run: (id, post) => call("Publish", [field(1, id), toPosts, field(6, JSON.stringify(post)), wait]).then(outcome),

    async store(bytes) {
      const [digest] = read(await call("UploadFile", [fieldHeader(1, bytes.length)], bytes), 1);
      return digest.toString();
    },

    async runPublication(id, post, files) {
      const uploads = files.map(({ name, digest }) => {
        const content = field(14, field(1, "content"), field(2, field(1, digest), field(2, name)));
        return field(1, field(1, name), toUploads, content);
      });
      const payload = field(6, JSON.stringify({ ...post, uploads: files.map(() => null) }));
      const inputs = files.map(({ name }, i) => field(13, field(1, name), field(4, `/uploads/${i}`)));
      const last = field(1, field(1, id), toPosts, payload, ...inputs);
      const outcomes = [...read(await call("BatchPublish", [...uploads, last, batchWait]), 1)].map(outcome);
      const verified = outcomes.filter((step) => step === "VERIFIED").length;
      return verified === files.length + 1 ? "VERIFIED" : `steps: ${outcomes}`;
    },
  };
}
