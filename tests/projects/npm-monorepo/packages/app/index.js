const { seconds } = require("lib");

function cacheControl(duration) {
  return `max-age=${seconds(duration)}`;
}

module.exports = { cacheControl };
