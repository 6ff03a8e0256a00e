"use strict";
const path = require("path");

exports.render = function (items) {
  if (items.length === 0) return null
  items.sort()
  const options = { wide: true, items }
  return (
    <ul className="list" hidden={!options.wide}>
      Items: {items.map((item) => <li>{item + 1}</li>)}
    </ul>
  );
};
