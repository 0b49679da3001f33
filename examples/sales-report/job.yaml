# Summarises a CSV file into a Markdown report, and a result that SQL can read.
name: sales-report
command: [python3, report.py]
code: [report.py]
inputs: [sales.csv]
limits: {timeout: 30s, memory: 256M}
labels: {team: data}
