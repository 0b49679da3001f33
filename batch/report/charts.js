// The report's charts. `report` is what store_report gives.

const periodCount = (report) => Math.floor((report.to_ms - report.periods_from_ms) / report.period_ms) + 1;
const periodStart = (report, period) => report.periods_from_ms + period * report.period_ms;

const chart = (width, height, label, marks) =>
    svg("svg", {class: "chart", viewBox: `0 0 ${width} ${height}`, height, preserveAspectRatio: "none", role: "img",
                "aria-label": label}, marks);
const bar = (tone, x, y, width, height, tip) => svg("rect", {class: tone, x, y, width, height}, svg("title", {}, tip));

// Stacks pieces, each {period, tone, value, tip}, over the report's periods.
function columnChart(report, pieces, height, label) {
    const totals = new Map();
    for (const {period, value} of pieces) totals.set(period, (totals.get(period) ?? 0) + value);
    const most = Math.max(1, ...totals.values());
    const tops = new Map();
    const marks = pieces.filter((piece) => piece.value > 0).map(({period, tone, value, tip}) => {
        const size = Math.max(3, (value / most) * (height - 6)); // one failure among thousands stays visible
        tops.set(period, (tops.get(period) ?? height) - size);
        return bar(tone, period + 0.08, tops.get(period), 0.84, size, `${time(periodStart(report, period))}: ${tip}`);
    });
    return chart(periodCount(report), height, label, marks);
}

function axis(fromMs, toMs) {
    const label = toMs - fromMs < 10e3 ? (ms) => localIso(ms).slice(11, 23) : time;
    return html("div", {class: "axis"}, [fromMs, (fromMs + toMs) / 2, toMs].map((ms) => html("span", {}, label(ms))));
}

// A bar for each attempt, in the first lane that is free, so that the lanes show how many ran at once.
function attemptChart(report) {
    const attempts = report.timeline;
    const endOf = (attempt) => attempt.finished_ms ?? report.made_ms;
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
        return canOpen(attempt.id) ? svg("a", {href: addressOf(`job-${attempt.id}`)}, mark) : mark;
    });
    const drawing = chart(1000, laneEnds.length * 16, "Each attempt from its start to its end", marks);
    return [html("div", {class: "scroll"}, drawing), axis(fromMs, toMs)];
}
