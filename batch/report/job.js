// One job: its line in a list, and all that is shown once that is opened.

function facts(job) {
    const linked = (id, make) => (id === null ? null : make(id));
    const tokens = job.input_tokens === null && job.output_tokens === null ? null : [
        `${count(job.input_tokens ?? 0)} in`, job.cached_input_tokens > 0 && ` (${count(job.cached_input_tokens)} cached)`,
        `, ${count(job.output_tokens ?? 0)} out`,
    ];
    return definitions(Object.entries({
        run: linked(job.run_id, runLink), "retry of": linked(job.parent_id, jobLink), "retried as": linked(job.retry_id, jobLink),
        "cached from": linked(job.cached_from, jobLink),
        "exit code": job.exit_code, signal: job.signal, cause: job.cause, cost: dollars(job.cost_usd), tokens,
        submitted: time(job.submitted_ms), "sent by": job.token ?? (job.schedule ? null : "a local user"), review: job.approval,
        queued: duration(job.queue_ms), ran: duration(job.run_ms), CPU: duration(job.cpu_ms),
        memory: bytes(job.memory_bytes ?? null), "peak memory": bytes(job.peak_memory_bytes), runtime: job.runtime, image: job.image, policy: job.policy,
        start: job.start_mode, schedule: job.schedule, scope: job.scope,
        labels: job.labels.length ? job.labels.map((label) => [html("code", {class: "label"}, label.text), " "]) : null,
    }));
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
        html("pre", {"data-key": key}, job[key]),
    ];
}

const listing = (title, rows, columns) => (rows.length ? [html("h3", {}, title), table(rows, columns), leftOut(rows)] : []);

const findings = (job) =>
    listing("Findings", job.findings, ["source", "kind", "action", "detail"].map((key) => [key, (row) => row[key]]));

const cases = (job) => listing(`Cases: ${job.cases[0]?.passed} of ${job.cases[0]?.total} passed`, job.cases, [
    ["case", (row) => row.name],
    ["verdict", (row) => html("span", {class: `status ${row.verdict === "passed" ? "good" : "bad"}`}, row.verdict)],
    ["ran", (row) => duration(row.run_ms), "number"],
    ["why", (row) => [row.reason, [row.stdout, row.stderr].filter(Boolean).map((text) => html("pre", {}, text))], "prose"],
]);

const picture = (file) =>
    html("figure", {}, html("img", {src: `data:${file.image_type};base64,${file.image_base64}`, alt: file.path, loading: "lazy"}),
         html("figcaption", {class: "note"}, file.path));

const lineage = (job) => [Boolean(job.parent_id) && `retry of ${job.parent_id} \u00b7 `, job.latest === 0 && "retried \u00b7 "];

const jobLine = (job, middle = job.reason, end = duration(job.run_ms)) =>
    html("summary", {}, html("span", {}, job.id), statusWord(job.status), html("strong", {}, job.name),
         html("span", {class: "note why"}, lineage(job), middle), html("span", {class: "note end"}, end),
         html("span", {class: "note when"}, Boolean(job.submitted_ms) && moment(job.submitted_ms)));

// Each page has its own way to show `output`, and only the live one has `diffs`.
function jobBody(job, output, diffs = []) {
    return [
        html("p", {}, job.reason, job.reason_code && ` (${job.reason_code})`),
        facts(job),
        cases(job),
        output,
        excerpt(job, "result"),
        findings(job),
        traceSection(job),
        listing("Gateway", job.gateway, [
            ["time", (row) => time(row.at_ms)],
            ["decision", (row) => html("span", {class: /refused|failed|limit/.test(row.kind) ? "status bad" : "status"},
                                       row.kind.replace("gateway_", ""))],
            ["detail", (row) => row.detail],
        ]),
        listing("Changed files", job.changed_files, [
            ["path", (file) => file.path], ["change", (file) => file.change],
            ["lines", (file) => (file.added_lines === null ? "binary" : `+${file.added_lines} -${file.removed_lines}`), "number"],
        ]),
        diffs,
        listing("Artifacts", job.artifacts, [
            ["path", (file) => [artifactName(job, file), Boolean(file.image_left_out) && note("Left out: there is no room for this image.")]],
            ["size", (file) => bytes(file.size_bytes), "number"],
        ]),
        job.artifacts.filter((file) => file.image_type).map(picture),
        listing("Attempts", job.attempts.length > 1 ? job.attempts : [], [
            ["attempt", (row) => row.attempt], ["status", (row) => statusWord(row.status)],
            ["started", (row) => time(row.started_ms)], ["ran", (row) => duration(row.run_ms), "number"],
            ["reason", (row) => row.reason],
        ]),
        ["command", "params"].map((key) => excerpt(job, key)),
    ];
}
