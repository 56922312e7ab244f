// Runs the trace processor of Perfetto's UI, whose folder is the argument, under Node.
// Requests come on stdin and replies go to stdout, each as a TraceProcessorRpcStream.
const fs = require('fs');
const path = require('path');
const vm = require('vm');

const read = (name) => fs.readFileSync(path.join(process.argv[2], path.basename(name)));

// The engine expects a web worker, and loads its WebAssembly with a synchronous request.
class XMLHttpRequest {
  open(_method, url) {
    this.url = url;
  }
  send() {
    this.status = 200;
    this.response = read(this.url);
  }
}
const worker = {
  XMLHttpRequest,
  WorkerGlobalScope() {},
  importScripts() {},
  location: { href: 'file:///engine_bundle.js' },
  console: new console.Console(process.stderr),
  crypto: require('crypto').webcrypto,
  Uint8Array, TextDecoder, TextEncoder, performance, setTimeout, clearTimeout,
};
worker.self = worker;
vm.runInNewContext(read('engine_bundle.js').toString(), worker);

// A reply lies in the engine's memory, which the next one reuses.
const port = { postMessage: (bytes) => process.stdout.write(Buffer.from(bytes)) };
worker.onmessage({ data: port });
process.stdin.on('data', (data) => port.onmessage({ data }));
