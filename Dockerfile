ARG BASE_IMAGE=python:3.13-slim
FROM ${BASE_IMAGE}

COPY . /src
RUN pip install --no-cache-dir --constraint /src/constraints.txt /src \
    && install /src/deploy/make-certificates.sh /usr/local/bin/raftcast-certificates \
    && rm -rf /src \
    && groupadd --gid 10001 raftcast \
    && useradd --uid 10001 --gid 10001 --no-create-home raftcast \
    && install --directory --owner=raftcast --mode=700 /data /secrets \
    && install --directory --owner=raftcast /certs

# A number, so that an orchestrator can tell that it is not root.
USER 10001:10001
ENV RAFTCAST_DATA_DIR=/data
ENTRYPOINT ["raftcast"]
CMD ["serve"]
