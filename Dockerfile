ARG BASE=python:3.11-slim

FROM ${BASE} AS build
WORKDIR /src
COPY requirements/runtime.lock ./
RUN python -m venv --without-pip /opt/evenkeel \
 && python -m pip --python /opt/evenkeel install --only-binary :all: --require-hashes -r runtime.lock
COPY pyproject.toml README.md LICENSE ./
COPY extender extender
RUN python -m pip --python /opt/evenkeel install --no-deps .

FROM ${BASE}
COPY --from=build /opt/evenkeel /opt/evenkeel
ENV PATH=/opt/evenkeel/bin:$PATH
# A number, so that the kubelet can tell that it is not root.
USER 65532:65532
ENTRYPOINT ["evenkeel"]
CMD ["serve"]
