# From the repository's root: docker build -f deploy/Dockerfile -t tallygate .

ARG PYTHON=3.15

FROM python:${PYTHON}-slim AS build
ARG EXTRAS=postgres,oidc,otel
COPY . /source
WORKDIR /source
# The development pins are the ones that cover extras. As constraints they install nothing.
RUN python -m venv /opt/tallygate \
 && /opt/tallygate/bin/pip install --no-cache-dir -c requirements-dev.txt ".[${EXTRAS}]"

FROM python:${PYTHON}-slim
RUN useradd --uid 10001 --no-create-home tallygate \
 && install -d -o tallygate -m 700 /var/lib/tallygate
COPY --from=build /opt/tallygate /opt/tallygate
ENV PATH=/opt/tallygate/bin:$PATH
USER 10001
WORKDIR /var/lib/tallygate
VOLUME /var/lib/tallygate
EXPOSE 4000
HEALTHCHECK --interval=5s --timeout=3s --start-period=30s \
  CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 4000); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["tallygate"]
CMD ["serve", "--host", "0.0.0.0"]
