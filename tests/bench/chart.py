"""Draws start_up.py's latencies as bars, a panel for each kind of work."""

import matplotlib

matplotlib.use("svg")
matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "sandbatch", "font.family": "sans-serif"})


def write_chart(path, times):
    from matplotlib import pyplot

    panels = {}
    for name, figures in times.items():
        way, work = name.split(": ")
        panels.setdefault(work, {})[way] = figures
    figure, axes = pyplot.subplots(len(panels), squeeze=False, figsize=(8, 1 + 0.4 * len(times)), layout="constrained",
                                   height_ratios=[len(ways) for ways in panels.values()])
    for (axis,), (work, ways) in zip(axes, panels.items()):
        names = sorted(ways, key=ways.get)
        bars = axis.barh(names, [ways[name][0] for name in names],
                         color=["#2a6f97" if name.startswith("sandbatch") else "#b8b8b8" for name in names])
        axis.bar_label(bars, fmt="%.0f ms", padding=3)
        axis.set_title(f"{work}: median time from command to exit", loc="left", fontsize=10, fontweight="bold")
        axis.margins(x=0.12)
        axis.set_xticks([])
        axis.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None, "Creator": None, "Type": None, "Format": None})
