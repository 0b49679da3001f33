// Words for values, and elements. Text reaches a page only through append(), which makes text nodes; the page's policy
// forbids every way of parsing a string as markup. document.c joins the scripts into one, with this one first.
"use strict";

const byId = (id) => document.getElementById(id);

const TONES = {
    good: ["succeeded"],
    dropped: ["cancelled", "rejected", "skipped", "interrupted"],
    open: ["queued", "held", "running"],
    bad: ["failed", "timeout", "oom", "error"],
};
const toneOf = (status) => Object.keys(TONES).find((tone) => TONES[tone].includes(status));

// Words for values. A value that is null has none.

const count = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const dollars = (usd) =>
    (usd === null ? null : `$${usd.toLocaleString("en", usd && usd < 0.1 ? {maximumSignificantDigits: 2} : {minimumFractionDigits: 2, maximumFractionDigits: 2})}`);
// Times are in the reader's zone, which the header names.
const ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;
const localIso = (ms) => new Date(ms - new Date(ms).getTimezoneOffset() * 6e4).toISOString();
const time = (ms) => localIso(ms).slice(0, 19).replace("T", " ");
const sum = (rows, key) => rows.reduce((total, row) => total + row[key], 0);

function scaled(value, units) {
    if (value === null) return null;
    const [size, unit] = units.findLast(([least]) => value >= least) ?? units[0];
    return `${Number((value / size).toFixed(1))}\u00a0${unit}`;
}
const duration = (ms) => scaled(ms, [[1, "ms"], [1e3, "s"], [6e4, "min"], [36e5, "h"], [864e5, "d"]]);
const bytes = (size) => scaled(size, [[1, "B"], [2 ** 10, "KiB"], [2 ** 20, "MiB"], [2 ** 30, "GiB"]]);

// Elements.

function fill(node, attributes, children) {
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    node.append(...children.flat(Infinity).filter((child) => child !== null && child !== false));
    return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
    fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const note = (...text) => html("p", {class: "note"}, text);
const moment = (ms) => html("time", {datetime: new Date(ms).toISOString(), title: `${time(ms)} ${ZONE}`}, time(ms).slice(0, 16));
const statusWord = (status) => html("span", {class: `status ${toneOf(status)}`}, status);
const tile = (number, word, tone) => html("div", {}, html("strong", {class: tone}, count(number)), word);
const definitions = (pairs) => html("dl", {}, pairs.filter(([, value]) => value !== null)
    .map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value))));

// Each column is [heading, row => content, class]. On a phone, each row of a wide table becomes a card.
function table(rows, columns, rowClass = "") {
    const head = columns.map(([heading, , kind = ""]) => html("th", {class: kind}, heading));
    const body = rows.map((row) => html("tr", {class: rowClass},
        columns.map(([heading, cell, kind = ""]) => html("td", {class: kind, "data-heading": heading}, cell(row)))));
    return html("div", {class: "scroll"}, html("table", {class: columns.length > 3 ? "wide" : ""},
                html("thead", {}, html("tr", {}, head)), html("tbody", {}, body)));
}

// Rows of a capped list carry the whole list's `total`.
const leftOut = (rows) => rows[0].total > rows.length && note(`Left out of this table: ${count(rows[0].total - rows.length)} more.`);
