// Draws the report from the JSON in #data. Text reaches the page only through append(), which makes text nodes; the
// page's policy forbids every way of parsing a string as markup.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);

const TONES = {
    good: ["succeeded"],
    dropped: ["cancelled", "rejected", "skipped", "interrupted"],
    open: ["queued", "held", "running"],
    bad: ["failed", "timeout", "oom", "error"],
};
const toneOf = (status) => Object.keys(TONES).find((tone) => TONES[tone].includes(status));
const periodCount = Math.floor((data.to_ms - data.periods_from_ms) / data.period_ms) + 1;
const periodStart = (period) => data.periods_from_ms + period * data.period_ms;
const detailed = new Set([...data.failures, ...data.others].map((job) => job.id));

// Words for values. A value that is null has none.

const count = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const time = (ms) => new Date(ms).toISOString().slice(0, 19).replace("T", " ");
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
    node.append(...children.flat(2).filter((child) => child !== null && child !== false));
    return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
    fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const add = (id, ...children) => fill(byId(id), {}, children);

const note = (...text) => html("p", {class: "note"}, text);
const statusWord = (status) => html("span", {class: `status ${toneOf(status)}`}, status);
const jobLink = (id) => (detailed.has(id) ? html("a", {href: `#job-${id}`}, id) : id);

// Each column is [heading, row => content, class].
function table(rows, columns, rowClass = "") {
    const head = columns.map(([heading, , kind = ""]) => html("th", {class: kind}, heading));
    const body = rows.map((row) =>
        html("tr", {class: rowClass}, columns.map(([, cell, kind = ""]) => html("td", {class: kind}, cell(row)))));
    return html("div", {class: "scroll"}, html("table", {}, html("thead", {}, html("tr", {}, head)), html("tbody", {}, body)));
}

// Rows of a capped list carry the whole list's `total`.
const leftOut = (rows) => rows[0].total > rows.length && note(`Left out of this table: ${count(rows[0].total - rows.length)} more.`);

// Charts.

const chart = (width, height, label, marks) =>
    svg("svg", {class: "chart", viewBox: `0 0 ${width} ${height}`, height, preserveAspectRatio: "none", role: "img",
                "aria-label": label}, marks);
const bar = (tone, x, y, width, height, tip) => svg("rect", {class: tone, x, y, width, height}, svg("title", {}, tip));

// Stacks pieces, each {period, tone, value, tip}, over the report's periods.
function columnChart(pieces, height, label) {
    const totals = new Map();
    for (const {period, value} of pieces) totals.set(period, (totals.get(period) ?? 0) + value);
    const most = Math.max(1, ...totals.values());
    const tops = new Map();
    const marks = pieces.filter((piece) => piece.value > 0).map(({period, tone, value, tip}) => {
        const size = Math.max(3, (value / most) * (height - 6)); // one failure among thousands stays visible
        tops.set(period, (tops.get(period) ?? height) - size);
        return bar(tone, period + 0.08, tops.get(period), 0.84, size, `${time(periodStart(period))}: ${tip}`);
    });
    return chart(periodCount, height, label, marks);
}

function axis(fromMs, toMs) {
    const label = toMs - fromMs < 10e3 ? (ms) => new Date(ms).toISOString().slice(11, 23) : time;
    return html("div", {class: "axis"}, [fromMs, (fromMs + toMs) / 2, toMs].map((ms) => html("span", {}, label(ms))));
}

// A bar for each attempt, in the first lane that is free, so that the lanes show how many ran at once.
function attemptChart(attempts) {
    const endOf = (attempt) => attempt.finished_ms ?? data.made_ms;
    const fromMs = attempts[0].started_ms;
    const toMs = Math.max(fromMs + 1, ...attempts.map(endOf));
    const x = (ms) => ((ms - fromMs) / (toMs - fromMs)) * 998;
    const laneEnds = [];
    const marks = attempts.map((attempt) => {
        const free = laneEnds.findIndex((endMs) => endMs <= attempt.started_ms);
        const lane = free < 0 ? laneEnds.length : free;
        laneEnds[lane] = endOf(attempt);
        const tip = `${attempt.name}, job ${attempt.id}, attempt ${attempt.attempt}: ${attempt.status}\n` +
            `${time(attempt.started_ms)}, for ${duration(endOf(attempt) - attempt.started_ms)}`;
        const width = Math.max(1, x(endOf(attempt)) - x(attempt.started_ms) - 1);
        const mark = bar(toneOf(attempt.status), x(attempt.started_ms), lane * 16, width, 13, tip);
        return detailed.has(attempt.id) ? svg("a", {href: `#job-${attempt.id}`}, mark) : mark;
    });
    const drawing = chart(1000, laneEnds.length * 16, "Each attempt from its start to its end", marks);
    return [html("div", {class: "scroll"}, drawing), axis(fromMs, toMs)];
}

// One job in full.

function facts(job) {
    const pairs = {
        "exit code": job.exit_code, signal: job.signal, submitted: job.submitted_at.slice(0, 19),
        queued: duration(job.queue_ms), ran: duration(job.run_ms), CPU: duration(job.cpu_ms),
        "peak memory": bytes(job.peak_memory_bytes), runtime: job.runtime, image: job.image, policy: job.policy,
        start: job.start_mode, schedule: job.schedule, scope: job.scope,
    };
    return html("dl", {}, Object.entries(pairs).filter(([, value]) => value !== null)
        .map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value))));
}

function excerpt(job, key) {
    const isStream = key.startsWith("std");
    if (!job[key] || (!isStream && job[key] === "{}")) return [];
    const cut = job[`${key}_cut`];
    return [
        html("h3", {}, key),
        cut > 0 && note(`Left out: the ${isStream ? "first" : "last"} ${counted(cut, "character")}. ` +
            `See sandbatch ${isStream ? "logs" : "show"} ${job.id}.`),
        Boolean(job[`${key}_truncated`]) && note("The job wrote more than its output limit keeps."),
        html("pre", {}, job[key]),
    ];
}

const listing = (title, rows, columns) => (rows.length ? [html("h3", {}, title), table(rows, columns), leftOut(rows)] : []);

const picture = (file) =>
    html("figure", {}, html("img", {src: `data:${file.image_type};base64,${file.image_base64}`, alt: file.path, loading: "lazy"}),
         html("figcaption", {class: "note"}, file.path));

function jobDetails(job, open) {
    const summary = html("summary", {}, html("span", {}, job.id), statusWord(job.status), html("strong", {}, job.name),
        html("span", {class: "note"}, job.reason), html("span", {class: "note"}, duration(job.run_ms)));
    const body = html("div", {class: "job"},
        html("p", {}, job.reason, job.reason_code && ` (${job.reason_code})`),
        facts(job),
        ["stderr", "stdout", "result"].map((key) => excerpt(job, key)),
        listing("Findings", job.findings, ["source", "kind", "action", "detail"].map((key) => [key, (row) => row[key]])),
        listing("Gateway", job.gateway, [
            ["time", (row) => time(row.at_ms)],
            ["decision", (row) => html("span", {class: /refused|failed|limit/.test(row.kind) ? "status bad" : "status"},
                                       row.kind.replace("gateway_", ""))],
            ["detail", (row) => row.detail],
        ]),
        listing("Artifacts", job.artifacts, [
            ["path", (file) => [file.path, Boolean(file.image_left_out) && note("Left out: there is no room for this image.")]],
            ["size", (file) => bytes(file.size_bytes), "number"],
        ]),
        job.artifacts.filter((file) => file.image_type).map(picture),
        listing("Attempts", job.attempts.length > 1 ? job.attempts : [], [
            ["attempt", (row) => row.attempt], ["status", (row) => statusWord(row.status)],
            ["started", (row) => time(row.started_ms)], ["ran", (row) => duration(row.run_ms), "number"],
            ["reason", (row) => row.reason],
        ]),
        ["command", "params", "labels"].map((key) => excerpt(job, key)));
    return html("details", {id: `job-${job.id}`, class: "findable", ...(open && {open: ""})}, summary, body);
}

function jobList(jobs, total, openFirst) {
    if (!total) return note("None.");
    return [
        total > jobs.length && note(`Showing ${count(jobs.length)} of ${count(total)}: the newest of each name and reason. ` +
            `Left out: ${count(total - jobs.length)}. Narrow the report with --name, --label, --status or --since.`),
        html("div", {class: jobs.length > 20 ? "jobs long" : "jobs"},
             jobs.toSorted((a, b) => b.id - a.id).map((job, i) => jobDetails(job, openFirst && !i))),
    ];
}

// The sections.

function drawHeader() {
    const span = data.jobs ? `${time(data.from_ms)} to ${time(data.to_ms)} UTC` : "No jobs match";
    add("scope", [span, ...data.filter, `made ${time(data.made_ms)} UTC`].join(" \u00b7 "));
    const tile = (number, word, tone) => html("div", {}, html("strong", {class: tone}, count(number)), word);
    add("totals", tile(data.jobs, data.jobs === 1 ? "job" : "jobs", ""),
        data.statuses.map((row) => tile(row.jobs, row.status, toneOf(row.status))));
}

function drawJobs() {
    const failed = sum(data.statuses.filter((row) => toneOf(row.status) === "bad"), "jobs");
    const reasons = failed ? [table(data.reasons, [
        ["name", (row) => row.name], ["status", (row) => statusWord(row.status)], ["reason", (row) => row.reason_code],
        ["jobs", (row) => count(row.jobs), "number"], ["newest", (row) => jobLink(row.newest_id), "number"],
    ], "findable"), leftOut(data.reasons)] : [];
    add("failures", reasons, jobList(data.failures, failed, true));
    add("others", jobList(data.others, data.jobs - failed, false));
}

function drawTimeline() {
    if (!data.timeline.length) return add("timeline", note("No job has started."));
    const order = Object.keys(TONES);
    const pieces = data.load
        .map((row) => ({period: row.period, tone: toneOf(row.status), value: row.attempts, tip: `${count(row.attempts)} ${row.status}`}))
        .sort((a, b) => order.indexOf(a.tone) - order.indexOf(b.tone));
    const busiest = Math.max(...pieces.map(({period}) => sum(pieces.filter((piece) => piece.period === period), "value")));
    const shown = data.timeline.length;
    return add("timeline",
        html("p", {class: "legend"}, order.map((tone) => html("span", {class: tone}, TONES[tone].join(", ")))),
        html("h3", {}, `Attempts started in each ${duration(data.period_ms)}`),
        note(`${counted(data.attempts, "attempt")} in all; the tallest bar is ${count(busiest)}.`),
        columnChart(pieces, 120, "Attempts started in each period"),
        axis(periodStart(0), periodStart(periodCount)),
        html("h3", {}, "Each attempt, from start to end"),
        data.attempts > shown && note(`Showing the newest ${count(shown)}. Left out: ${count(data.attempts - shown)}.`),
        attemptChart(data.timeline));
}

function drawNames() {
    const outcomes = ({name}) => columnChart(data.trends[name].flatMap(({period, jobs, succeeded, failed}) =>
        [["good", succeeded, "succeeded"], ["dropped", jobs - succeeded - failed, "neither succeeded nor failed"], ["bad", failed, "failed"]]
            .map(([tone, value, word]) => ({period, tone, value, tip: `${count(value)} ${word}`}))), 28, "Outcomes over time");
    const durations = ({name}) => columnChart(data.trends[name].map(({period, mean_ms: value}) =>
        ({period, tone: "open", value, tip: `mean ${duration(value)}`})), 28, "Mean run time over time");
    const spend = ["calls", "input_tokens", "output_tokens"]
        .map((key) => [key.replace("_", " "), (row) => (row[key] ? count(row[key]) : null), "number"]);
    const rows = data.stats.toSorted((a, b) => b.failed - a.failed || b.jobs - a.jobs);
    add("names",
        note(`The charts span the whole report, with a bar for each ${duration(data.period_ms)}; each has its own scale.`),
        data.names > rows.length && note(`Showing the ${rows.length} names with the most failures and jobs. ` +
            `Left out: ${count(data.names - rows.length)}.`),
        table(rows, [
            ["name", (row) => row.name],
            ["jobs", (row) => count(row.jobs), "number"],
            ["failed", (row) => html("span", {class: row.failed ? "bad" : ""}, count(row.failed)), "number"],
            ["rate", (row) => (row.failure_rate === null ? null : `${(row.failure_rate * 100).toFixed(1)}%`), "number"],
            ["outcomes", outcomes],
            ["median", (row) => duration(row.p50_ms), "number"],
            ["p95", (row) => duration(row.p95_ms), "number"],
            ["mean run time", durations],
            ...(sum(rows, "calls") ? spend : []),
        ], "findable"));
}

function find() {
    const wanted = byId("search").value.toLowerCase();
    for (const node of document.querySelectorAll(".findable")) node.hidden = !node.textContent.toLowerCase().includes(wanted);
}

function openLinkedJob() {
    const job = byId(location.hash.slice(1));
    if (job?.localName !== "details") return;
    job.hidden = false;
    job.open = true;
    job.scrollIntoView();
}

drawHeader();
if (data.jobs) {
    drawJobs();
    drawTimeline();
    drawNames();
    byId("main").hidden = false;
    byId("search").addEventListener("input", find);
    addEventListener("hashchange", openLinkedJob);
    openLinkedJob();
}
