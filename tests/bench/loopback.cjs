// Loaded before supergateway, which listens on every interface and has no flag to change that.
const { Server } = require("node:http");

const listen = Server.prototype.listen;
Server.prototype.listen = function (port, ready) {
  // A connection waits for longer than Node's five seconds while the other routes have their rounds.
  this.keepAliveTimeout = 0;
  return listen.call(this, port, "127.0.0.1", ready);
};
