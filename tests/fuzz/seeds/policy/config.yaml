on_finish: [cat]
retention: {older_than: 30d}
kubernetes: {tolerations: [{key: a, operator: Exists}]}
