// A traced job's outline, as `sandbatch show --trace` prints it. store/results/trace_outline.h describes `job.trace`.

function traceSection(job) {
    if (!job.trace) return [];
    const {entries, total} = job.trace;
    const what = (entry) => [
        "\u2003".repeat(Math.min(entry.depth, 20)),
        html("span", {class: "note"}, entry.kind === "process" ? "$" : entry.kind), " ", html("code", {}, entry.text),
        entry.count > 1 && ` (${count(entry.count)} times)`,
    ];
    return [
        html("h3", {}, "Trace"),
        table(entries, [
            ["start", (entry) => duration(Math.max(entry.at_ms - entries[0].at_ms, 0)), "number"],
            ["took", (entry) => duration(entry.duration_ms), "number"],
            ["pid", (entry) => entry.kind === "process" && entry.pid, "number"],
            ["outcome", (entry) => html("span", {class: entry.failed ? "status bad" : "status"}, entry.outcome)],
            ["what", what, "prose"],
        ], "trace"),
        total > entries.length &&
            note(`Left out: ${count(total - entries.length)} more. See sandbatch show ${job.id} --trace.`),
    ];
}
