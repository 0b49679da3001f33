// Shows an open job's patches as diffs.

const DIFFS_MAX = 5, DIFF_BYTES_MAX = 2 * 2 ** 20, DIFF_LINES_MAX = 10000;
const LINE_KINDS = {"+": "added", "-": "removed", "@": "hunk"};

// Gives a {title, blocks} for each file. A block is neighbouring lines of one kind.
function parseDiff(lines) {
    const files = [];
    let part = null; // of the last file: "header", "hunks" or "binary"
    for (const line of lines) {
        if (line.startsWith("diff ") || !part) {
            files.push({title: /^diff --git a\/(.+) b\/\1$/.exec(line)?.[1] ?? line, blocks: []});
            part = "header";
            if (line.startsWith("diff ")) continue;
        }
        if (part === "binary") continue;
        if (line.startsWith("@@")) part = "hunks";
        const kind = part === "hunks" ? LINE_KINDS[line[0]] ?? "same" : "header", {blocks} = files.at(-1);
        if (blocks.at(-1)?.kind !== kind) blocks.push({kind, text: ""});
        blocks.at(-1).text += `${line}\n`;
        if (line === "GIT binary patch") part = "binary";
    }
    return files;
}

async function loadDiff(job, file) {
    if (file.size_bytes > DIFF_BYTES_MAX) return {file, files: [], cut: true};
    const text = new TextDecoder("utf-8", {ignoreBOM: true}).decode(await askBytes(artifactUrl(job, file)));
    const lines = inert(text).replace(/\n$/, "").split("\n");
    return {file, files: parseDiff(lines.slice(0, DIFF_LINES_MAX)), cut: lines.length > DIFF_LINES_MAX};
}

const loadDiffs = (job) => Promise.all(job.artifacts
    .filter((file) => /\.(patch|diff)$/.test(file.path) && file.size_bytes > 0)
    .toSorted((a, b) => (b.path === "changes.patch") - (a.path === "changes.patch"))
    .slice(0, DIFFS_MAX).map((file) => loadDiff(job, file)));

const diffSections = ({job, diffs = []}) => diffs.map(({file, files, cut}) => html("div", {class: "diff"},
    html("h3", {}, artifactName(job, file)),
    files.map(({title, blocks}) =>
        [html("h4", {}, title), html("pre", {}, blocks.map(({kind, text}) => html("span", {class: kind}, text)))]),
    cut && problem("This patch is too long to show whole. Download it to read all of it.")));
