// An open job's whole output. Text is only ever added at the end, so lines stay where they are while they are read.

const STREAMS = ["stderr", "stdout"];
const PIECE_BYTES = 2 ** 20; // the most that the server gives at once
const SHOWN_BYTES = 2 * PIECE_BYTES; // at first, and again for each click on "Show more"

// Spells out the characters that are invisible, or that change how the text around them reads.
const inert = (text) => text.replace(/[\0-\x08\x0b-\x1f\x7f-\x9f\u200b\u2028-\u202e\u2066-\u2069\ufeff\u{e0000}-\u{e007f}]/gu, (found) => {
    const code = found.codePointAt(0).toString(16);
    if (found === "\r") return "\\r";
    return found < "\x80" ? `\\x${code.padStart(2, "0")}` : `\\u${code.padStart(4, "0")}`;
});
// Without a terminal's colours, and with a line for each state of a progress bar.
const printed = (text) => inert(text.replace(/\x1b\[[0-9;?]*[A-Za-z]/g, "").replace(/\r\n?/g, "\n"));

const newStream = (room) => ({pieces: [], size: 0, room, whole: false, decoder: new TextDecoder()});

async function readStream(id, attempt, name, stream) {
    while (stream.size < stream.room) {
        const piece = await askBytes(serverUrl(`page/jobs/${id}/output`, {stream: name, attempt, from: stream.size}));
        if (piece.byteLength) stream.pieces.push(printed(stream.decoder.decode(piece, {stream: true})));
        stream.size += piece.byteLength;
        stream.whole = piece.byteLength < PIECE_BYTES;
        if (stream.whole) return;
    }
    stream.whole = false;
}

// Once an attempt has ended, what was stored replaces what was live.
async function loadOutput(entry, job) {
    const attempt = Math.min(entry.attempt ?? job.last_attempt, job.last_attempt);
    if (!(attempt > 0)) return;
    const live = attempt === job.last_attempt && job.status === "running", old = entry.output;
    const output = old?.attempt === attempt && old.live === live ? old
        : {attempt, live, ...Object.fromEntries(STREAMS.map((name) => [name, newStream(old?.[name].room ?? SHOWN_BYTES)]))};
    for (const name of STREAMS) await readStream(job.id, attempt, name, output[name]);
    entry.output = output;
}

function streamSection({job, output}, name) {
    const stream = output[name], isLast = output.attempt === job.last_attempt;
    if (!stream.size) return [];
    const whole = serverUrl(`v1/jobs/${job.id}/logs`, {stream: name, attempt: output.attempt});
    return html("div", {"data-key": `stream ${name}`},
        html("h3", {}, name, " ", html("a", {class: "note", href: whole, download: `job-${job.id}-${name}.txt`}, "Download")),
        isLast && Boolean(job[`${name}_truncated`]) && note("The job wrote more than its output limit keeps."),
        html("pre", {"data-key": name, tabindex: 0}, stream.pieces),
        !stream.whole && [
            note(`This is the first ${bytes(stream.size)}. `, button("more", "Show more", {stream: name})),
            isLast && Boolean(job[name]) && [note("It ends with:"), html("pre", {"data-key": `end of ${name}`}, job[name])],
        ]);
}

function outputSection(entry) {
    if (!entry.output) return [];
    const choice = ({attempt}) => button("attempt", `Attempt ${attempt}`, {attempt, busy: attempt === entry.output.attempt});
    return [
        entry.job.attempts.length > 1 && html("div", {class: "attempts"}, entry.job.attempts.toReversed().map(choice)),
        STREAMS.map((name) => streamSection(entry, name)),
    ];
}
