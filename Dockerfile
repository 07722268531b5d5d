FROM python:3.11-slim-trixie AS build
COPY . /source
RUN python -m venv /opt/stepwell \
    && /opt/stepwell/bin/pip install --no-cache-dir --constraint /source/constraints.txt '/source[otel]'

FROM python:3.11-slim-trixie
# What steps use: scripts, checkouts, the sandbox, and Activepieces' code and pieces.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        bubblewrap ca-certificates curl gh git jq nodejs npm openssh-client \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 10001 stepwell \
    && install --directory --owner stepwell --group stepwell --mode 700 /var/lib/stepwell
COPY --from=build /opt/stepwell /opt/stepwell
ENV PATH=/opt/stepwell/bin:$PATH STEPWELL_HOME=/var/lib/stepwell
USER stepwell
WORKDIR /home/stepwell
EXPOSE 8787
CMD ["stepwell", "up", "--host", "0.0.0.0", "--port", "8787", "--json"]
