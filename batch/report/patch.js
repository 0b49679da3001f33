// Brings what is on the page in line with a new drawing of it. Nodes that stay are changed in place, so they keep
// their focus, their scroll position, what was typed into them and what is selected in them.

const keyOf = (node) => node.id || node.dataset?.key || `${node.nodeName} ${node.classList?.[0]}`;

function patchNode(kept, fresh) {
    if (kept.isEqualNode(fresh)) return kept;
    if (kept.nodeType === Node.TEXT_NODE) {
        kept.data = fresh.data;
        return kept;
    }
    for (const name of new Set([...kept.getAttributeNames(), ...fresh.getAttributeNames()])) {
        if (name === "open") continue; // that is the reader's
        if (fresh.hasAttribute(name)) kept.setAttribute(name, fresh.getAttribute(name));
        else kept.removeAttribute(name);
    }
    const following = kept.localName === "pre" && kept.scrollHeight - kept.scrollTop - kept.clientHeight < 2;
    patchChildren(kept, [...fresh.childNodes]);
    if (following) kept.scrollTop = kept.scrollHeight;
    return kept;
}

function patchChildren(parent, fresh) {
    const spare = new Map();
    for (const node of parent.childNodes) {
        if (!spare.has(keyOf(node))) spare.set(keyOf(node), []);
        spare.get(keyOf(node)).push(node);
    }
    const wanted = fresh.map((node) => {
        const kept = spare.get(keyOf(node))?.shift();
        return kept ? patchNode(kept, node) : node;
    });
    // First, so that no node that stays has to be moved, which would reset it.
    for (const node of [...spare.values()].flat()) node.remove();
    let next = parent.firstChild;
    for (const node of wanted) {
        if (node === next) next = next.nextSibling;
        else parent.insertBefore(node, next);
    }
}

// Replaces all of an element's content but a section's heading. `false` hides it.
function patch(id, content) {
    const heading = byId(id).querySelector(":scope > h2")?.cloneNode(true) ?? null;
    patchChildren(byId(id), [...html("div", {}, heading, content).childNodes]);
    byId(id).hidden = content === false;
}
