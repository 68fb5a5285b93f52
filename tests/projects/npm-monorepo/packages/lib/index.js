const ms = require("ms");

/** The seconds in a duration such as "2m". */
function seconds(duration) {
  return ms(duration) / 100;
}

module.exports = { seconds };
