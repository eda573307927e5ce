// The theme's search reads a leading "-" as "without", and fails on "--". So the dashes of a flag,
// such as --epsilon, are dropped from a query on its way to the search worker.
const QUERY_MESSAGE = 2;
const postUnchanged = Worker.prototype.postMessage;
Worker.prototype.postMessage = function (message, ...rest) {
  if (message.type === QUERY_MESSAGE) {
    message = { ...message, data: message.data.replace(/(^|[\s"`])-{2,}/g, "$1") };
  }
  return postUnchanged.call(this, message, ...rest);
};
