/** A worker that keeps time. Browsers slow a background tab's own timers to one a minute, and a worker's not. */

setInterval(() => postMessage(null), 250);
