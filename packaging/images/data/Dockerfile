# The data-analysis image: Python with numpy, pandas, scipy, matplotlib and graphviz, and nothing to compile, install
# or download with.
#
#   docker build -t data packaging/images/data && docker save data | sandbatch image import data -
ARG BASE=debian:bookworm-slim
FROM ${BASE}

COPY packages.txt without-compiler.sh /tmp/
RUN sh /tmp/without-compiler.sh \
    && apt-get update \
    && DEBIAN_FRONTEND=noninteractive xargs apt-get install --yes --no-install-recommends </tmp/packages.txt \
    && dpkg --purge --force-depends --force-remove-essential apt \
    && rm -rf /var/lib/apt /var/cache/apt /tmp/* \
    && useradd --uid 1000 --home-dir /workspace --no-create-home sandbox

USER 1000:1000
