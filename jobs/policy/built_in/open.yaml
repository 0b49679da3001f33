description: For first-party code. Like standard, and a job may ask for every public host.
extends: standard
root: true
network: {full: true}
