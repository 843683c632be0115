// Loaded before the conformance suite, whose mock servers would listen on every interface.
const { Server } = require("node:net");

// The suite reads a server's port right after `listen`, which is synchronous only when it gets no host. So the
// address is changed one step further down.
const bind = Server.prototype._listen2;
if (!bind) throw new Error("this version of Node cannot be confined to loopback by loopback.cjs");
Server.prototype._listen2 = function (_address, port, _family, ...rest) {
  return bind.call(this, "127.0.0.1", port, 4, ...rest);
};
