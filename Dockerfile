ARG BASE_IMAGE=python:3.13-slim
FROM ${BASE_IMAGE}

COPY . /src
RUN pip install --no-cache-dir --constraint /src/constraints.txt /src \
    && install /src/deploy/make-certificates.sh /usr/local/bin/raftcast-certificates \
    && rm -rf /src \
    && useradd --uid 10001 --no-create-home raftcast \
    && install --directory --owner=raftcast --mode=700 /data /secrets \
    && install --directory --owner=raftcast /certs

USER raftcast
ENV RAFTCAST_DATA_DIR=/data
ENTRYPOINT ["raftcast"]
CMD ["serve"]
