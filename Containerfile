# Two images, with the targets `site` and `coordinator`. See docs/containers.md.

# Debian 13 has nats-server 2.10, the first that can sync each write.
ARG BASE=python:3.11-slim-trixie

FROM ${BASE} AS build
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev
RUN python3 -m venv /opt/secfedner
ENV PATH=/opt/secfedner/bin:$PATH PIP_NO_CACHE_DIR=1
WORKDIR /source
COPY constraints.txt .
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install --no-deps -c constraints.txt --index-url "${TORCH_INDEX}" torch
COPY . .
ARG EXTRAS=deploy
RUN pip install -c constraints.txt ".[${EXTRAS}]"

# The coordinator trains nothing, and pip cannot leave a dependency out.
FROM build AS build-without-torch
RUN pip uninstall -y torch opacus pytorch-crf

FROM ${BASE} AS runtime
RUN useradd --uid 10001 --user-group --home-dir /data --no-create-home secfedner \
    && install -d -o secfedner -g secfedner -m 0700 /data
# The ledgers lie under HOME, so one volume keeps them with the keys and the runs.
ENV PATH=/opt/secfedner/bin:$PATH HOME=/data
WORKDIR /data
ENTRYPOINT ["secfedner"]

FROM runtime AS coordinator
RUN apt-get update && apt-get install -y --no-install-recommends nats-server \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build-without-torch /opt/secfedner /opt/secfedner
USER 10001:10001
EXPOSE 4222
CMD ["coordinator", "serve"]

FROM runtime AS site
COPY --from=build /opt/secfedner /opt/secfedner
USER 10001:10001
CMD ["site", "--help"]
